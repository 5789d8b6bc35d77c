"""The caller's side. It never blocks and uses no thread, as threads starve inside Slicer."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, cast

import SimpleITK as sitk

import mmef
from mmef.errors import InputError
from mmef.inference.segment import check_sampling
from mmef.model.file import SUFFIX, Model
from mmef.progress import Progress, silent
from mmef.result.folder import load_result
from mmef.result.result import Result
from mmef.worker.protocol import PREVIEW_FOLDER, PROTOCOL_VERSION, RESULT_FOLDER, Request, send

_START = "import sys; sys.path[0] = sys.argv[1]; from mmef.worker.server import serve; serve()"
"""Runs this very copy of the engine, so the interpreter needs only its dependencies."""


class WorkerError(RuntimeError):
    """The worker could not start, failed or died. The next job gets a new one."""


class Worker:
    """A process that stays warm between jobs, and does one at a time."""

    def __init__(self, interpreter: str, environment: Mapping[str, str] | None = None) -> None:
        self.interpreter = interpreter
        self.pid: int | None = None
        """The interpreter's own. The process that was started may be only its launcher."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the worker.
        self._unfinished_line = b""
        try:
            self._process = subprocess.Popen(
                [interpreter, "-c", _START, str(Path(mmef.__file__).parents[1])],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            self._log.close()
            raise WorkerError(
                f"{interpreter} cannot be started ({error.strerror}). "
                "Give the path of a Python interpreter."
            ) from error
        self._requests = cast(IO[bytes], self._process.stdin)
        self._events = cast(IO[bytes], self._process.stdout)
        os.set_blocking(self._events.fileno(), False)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        if self.alive:
            if self.pid:
                with suppress(OSError):
                    os.kill(self.pid, signal.SIGTERM)
            self._process.kill()
            self._process.wait()
        for stream in (self._requests, self._events, self._log):
            with suppress(OSError):  # A request that a dead worker never read.
                stream.close()

    def submit(self, request: Request) -> None:
        with suppress(OSError):  # If it has died, `events` tells why.
            send(self._requests, **asdict(request))

    def events(self) -> list[dict[str, Any]]:
        """What the worker has said since the last call."""
        alive = self.alive  # Asked first, so that its last words are not missed.
        *lines, self._unfinished_line = (
            self._unfinished_line + (self._events.read() or b"")
        ).split(b"\n")
        # A launcher or a site's start-up script may print before the worker takes over.
        events = [json.loads(line) for line in lines if line.startswith(b'{"event"')]
        if not (alive or events):
            raise WorkerError(self._cause_of_death())
        for hello in (event for event in events if event["event"] == "hello"):
            self.pid = hello["pid"]
            if hello["protocol"] != PROTOCOL_VERSION:
                raise WorkerError("MMEF was updated while it was in use. Restart the application.")
        return events

    def _cause_of_death(self) -> str:
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        if last_line.startswith("ModuleNotFoundError"):
            return (
                f"{self.interpreter} lacks a package ({last_line}). Install torch, safetensors, "
                "SciPy and SimpleITK into it, or choose a Python that has them."
            )
        return (
            f"The worker process ended with status {self._process.returncode}. "
            f"If memory ran out, close other programs or crop the images. {last_line}"
        ).strip()


class Job:
    """One `mmef.segment` in a worker. Call `poll` until it gives the Result or raises."""

    def __init__(
        self,
        worker: Worker,
        model: Model,
        images: Mapping[str, sitk.Image],
        *,
        samples: int = 20,
        seed: int = 0,
        device: str = "auto",
        progress: Progress = silent,
        preview: Callable[[Result], None] | None = None,
    ) -> None:
        check_sampling(model, samples, seed)
        images = model.card.by_modality(images)
        self._worker, self._progress, self._preview = worker, progress, preview
        self._answered = False
        # Only this user can read it, and its files are named after the modalities.
        self._temporary = tempfile.TemporaryDirectory(prefix="mmef-", ignore_cleanup_errors=True)
        self._folder = Path(self._temporary.name)
        paths = {name: str(self._folder / f"{name}.mha") for name in images}
        for name, image in images.items():
            sitk.WriteImage(_without_tags(image), paths[name])
        model_path = self._folder / f"model{SUFFIX}"
        model.save(model_path)
        settings = (int(samples), int(seed), str(device), preview is not None)
        worker.submit(Request(str(model_path), paths, *settings, str(self._folder)))

    def poll(self) -> Result | None:
        try:
            for event in self._worker.events():
                if result := self._handle(event):
                    self.close()
                    return result
        except BaseException:
            self.close()
            raise
        return None

    def close(self) -> None:
        """Remove the job's files. If it is still running, this cancels it by ending the worker."""
        if not self._answered:
            self._worker.stop()
        self._temporary.cleanup()

    def _handle(self, event: dict[str, Any]) -> Result | None:
        match event["event"]:
            case "progress":
                self._progress(event["stage"], event["fraction"])
            case "preview" if self._preview:
                self._preview(load_result(self._folder / PREVIEW_FOLDER))
            case "refused":
                self._answered = True
                raise InputError(event["message"])
            case "failed":
                raise WorkerError(f"The run failed in the worker process.\n{event['message']}")
            case "done":
                self._answered = True
                return load_result(self._folder / RESULT_FOLDER)
        return None


def _without_tags(image: sitk.Image) -> sitk.Image:
    """Tags can hold the patient's name, and the file would keep them."""
    image = sitk.Image(image)
    for key in image.GetMetaDataKeys():
        image.EraseMetaData(key)
    return image
