import os
import signal

import distributed
import numpy as np
import pytest

import mmef
from support import save_cohort, voxels


def test_a_worker_that_is_lost_in_mid_run_costs_no_case(model, tmp_path):
    cases = save_cohort(tmp_path / "cases", [f"{n:02}" for n in range(12)])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        busy_when_killed = []

        def kill_one(_stage, fraction):
            if fraction and not busy_when_killed:
                workers = cluster.scheduler.workers
                busiest = max(list(workers.values()), key=lambda each: len(each.processing))
                busy_when_killed.append(len(busiest.processing))
                os.kill(busiest.pid, signal.SIGKILL)

        options = {"samples": 2, "scheduler": cluster.scheduler_address, "progress": kill_one}
        cohort = mmef.batch(model, cases, tmp_path / "out", **options)
    assert busy_when_killed[0]
    assert [entry.status for entry in cohort.entries.values()] == ["done"] * 12

    here = mmef.batch(model, cases, tmp_path / "here", samples=2)
    for name in here.entries:
        ours, theirs = (voxels(each.result(name).maps["epistemic"]) for each in (here, cohort))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_an_address_that_is_none_is_named(model, cases, tmp_path):
    with pytest.raises(mmef.InputError, match="No Dask scheduler"):
        mmef.batch(model, cases, tmp_path / "out", scheduler="nonsense://")
