"""The worker's side: answer requests until the caller closes the pipe or dies."""

import json
import os
import queue
import shutil
import sys
import threading
import traceback
from pathlib import Path
from typing import IO

from mmef.cohort.batch import batch
from mmef.errors import InputError, explained
from mmef.inference.segment import segment
from mmef.records import from_plain
from mmef.result.folder import save_evidence
from mmef.result.result import Result
from mmef.worker.protocol import (
    MODEL_FILE,
    PREVIEW_FOLDER,
    PROTOCOL_VERSION,
    RESULT_FOLDER,
    Request,
    send,
)


def serve() -> None:
    # Whatever a library prints must not end up among the messages.
    events = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    send(events, event="hello", protocol=PROTOCOL_VERSION, pid=os.getpid())

    # Loading torch now warms the worker, and on Windows it can hang while a thread reads stdin.
    from mmef.inference.device import choose_device

    device = choose_device()
    send(events, event="ready", device=device.name, reason=device.reason)
    requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        try:
            _answer(requests.get(), events)
        except InputError as error:
            send(events, event="refused", message=str(error))
        except OSError as error:
            send(events, event="failed", message=explained(error))
        except Exception:
            send(events, event="failed", message=traceback.format_exc())
        else:
            send(events, event="done")


def _listen(requests: "queue.SimpleQueue[Request]") -> None:
    request = None
    try:
        for line in sys.stdin.buffer:
            requests.put(request := from_plain(Request, json.loads(line)))
    except Exception:
        traceback.print_exc()
    if request:  # A caller that has crashed cannot remove the patient's images itself.
        shutil.rmtree(request.folder, ignore_errors=True)
    os._exit(0)  # At once, even in the middle of a run: nobody is waiting for it.


def _answer(request: Request, events: IO[bytes]) -> None:
    def progress(stage: str, fraction: float) -> None:
        send(events, event="progress", stage=stage, fraction=fraction)

    def preview(result: Result) -> None:
        save_evidence(result, Path(request.folder, PREVIEW_FOLDER))
        send(events, event="preview")

    model = Path(request.folder, MODEL_FILE)
    if one := request.one:
        first_look = preview if one.preview else None
        result = segment(
            model, one.images, **vars(one.settings), progress=progress, preview=first_look
        )
        save_evidence(result, Path(request.folder, RESULT_FOLDER))
    if many := request.many:
        options = vars(many.options)
        batch(
            model, many.cases, many.output, **options, scheduler=many.scheduler, progress=progress
        )
