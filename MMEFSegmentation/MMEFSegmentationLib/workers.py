"""Which Python runs the networks, and the worker that is kept warm between runs."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import qt
import slicer

from mmef.worker.client import Worker, WorkerError

_SETTING = "MMEF/Interpreter"
_idle: list[Worker] = []


def chosen_interpreter() -> str:
    """Empty for Slicer's own Python."""
    return str(slicer.util.settingsValue(_SETTING, ""))


def choose_interpreter(path: str) -> None:
    qt.QSettings().setValue(_SETTING, path.strip().strip('"'))


def idle_worker() -> Worker:
    """The worker that the next run will take. It is started if need be, and warms up."""
    chosen = chosen_interpreter()
    interpreter = chosen or shutil.which("PythonSlicer")
    if not interpreter:
        raise WorkerError("PythonSlicer was not found. Choose a Python under Advanced.")
    if not (_idle and _idle[0].alive and _idle[0].interpreter == interpreter):
        stop_idle_worker()
        # Slicer's own library paths would break any other Python.
        _idle.append(Worker(interpreter, slicer.util.startupEnvironment() if chosen else None))
    return _idle[0]


@contextmanager
def borrowed_worker() -> Iterator[Worker]:
    """A worker that nobody else is using."""
    worker = idle_worker()
    _idle.clear()
    try:
        yield worker
    finally:
        if worker.alive and not _idle:
            _idle.append(worker)
        else:
            worker.stop()


def stop_idle_worker() -> None:
    while _idle:
        _idle.pop().stop()
