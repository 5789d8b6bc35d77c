"""Which Python runs the networks, and the worker that is kept warm between runs."""

import shutil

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


def take_worker() -> Worker:
    """A worker that nobody else is using. Hand it back to `keep_warm`."""
    chosen = chosen_interpreter()
    interpreter = chosen or shutil.which("PythonSlicer")
    if not interpreter:
        raise WorkerError("PythonSlicer was not found. Choose a Python under Advanced.")
    if _idle and _idle[0].alive and _idle[0].interpreter == interpreter:
        return _idle.pop()
    stop_idle_worker()
    # Slicer's own library paths would break any other Python.
    return Worker(interpreter, slicer.util.startupEnvironment() if chosen else None)


def keep_warm(worker: Worker) -> None:
    if worker in _idle:
        return
    stop_idle_worker()
    _idle.append(worker)


def stop_idle_worker() -> None:
    while _idle:
        _idle.pop().stop()
