import os
import signal
import sys
import tempfile
import time
import venv

import numpy as np
import pytest
import SimpleITK as sitk

from mmef import InputError
from mmef.worker.client import Worker, WorkerError
from mmef.worker.job import run_job
from mmef.worker.protocol import Settings
from support import voxels


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def worker():
    worker = Worker(sys.executable)
    yield worker
    worker.stop()


def until(answer):
    deadline = time.monotonic() + 120
    while not (value := answer()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def finish(job):
    try:
        until(lambda: next(job))
    except StopIteration as finished:
        return finished.value


def test_a_worker_gives_the_engine_s_result_and_outlives_bad_input(worker, model, images, result):
    with pytest.raises(InputError, match="blank"):
        finish(run_job(worker, model, [("a", images["a"] * 0)], Settings()))
    stages, previews = [], []
    callbacks = (lambda stage, _: stages.append(stage), previews.append)
    found = finish(run_job(worker, model, images.items(), Settings(samples=4), *callbacks))
    np.testing.assert_allclose(
        voxels(found.maps["entropy"]), voxels(result.maps["entropy"]), atol=1e-5
    )
    assert "Sampling" in stages
    assert [preview.run.samples for preview in previews] == [0]
    assert worker.alive
    assert worker.device == (result.run.device, result.run.device_reason)


def test_the_files_hold_no_name_and_cancel_removes_them(worker, model, images, scratch):
    tagged = sitk.Image(images["a"])
    tagged.SetMetaData("PatientName", "Mustermann")
    job = run_job(worker, model, [("a", tagged)], Settings(samples=1000))
    until(lambda: next(job) or worker.pid)
    files = [path for path in scratch.rglob("*") if path.is_file()]
    assert files
    assert not any(b"Mustermann" in path.read_bytes() for path in files)
    job.close()
    assert not worker.alive


def test_a_worker_that_is_killed_is_reported(worker, model, images):
    job = run_job(worker, model, images.items(), Settings(samples=1000))
    os.kill(until(lambda: next(job) or worker.pid), signal.SIGKILL)
    with pytest.raises(WorkerError, match="ended with status -9"):
        finish(job)


def test_a_worker_whose_caller_dies_removes_the_images_and_ends(worker, model, images, scratch):
    job = run_job(worker, model, images.items(), Settings(samples=1000))
    until(lambda: next(job) or worker.device)
    assert list(scratch.iterdir())
    worker._requests.close()
    until(lambda: not worker.alive)
    assert not list(scratch.iterdir())
    job.close()


def test_an_unfit_interpreter_is_explained(model, images, tmp_path):
    with pytest.raises(WorkerError, match="cannot be started"):
        Worker(str(tmp_path / "absent"))
    venv.create(tmp_path / "bare")
    worker = Worker(str(tmp_path / "bare/bin/python"))
    with pytest.raises(WorkerError, match="lacks torch, safetensors, numpy, scipy, SimpleITK"):
        finish(run_job(worker, model, images.items(), Settings()))
