import pytest

from mmef.cohort import job
from support import save_cohort


@pytest.fixture
def cases(tmp_path):
    return save_cohort(tmp_path / "cases", ["one", "two", "three"])


@pytest.fixture
def segmented(monkeypatch):
    """The names of the cases that were really run, since the list was last cleared."""
    names, segment = [], job._segment
    monkeypatch.setattr(job, "_segment", lambda *a: names.append(a[1].name) or segment(*a))
    return names
