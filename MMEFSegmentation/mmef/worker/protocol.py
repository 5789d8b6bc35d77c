"""What the two processes say: one JSON object per line. Volumes travel as files.

The worker opens with `hello`. It answers each request with any number of `progress` and `preview`
events, and then with one of `done`, `refused` and `failed`.
"""

import json
from dataclasses import dataclass
from typing import IO, Any

PROTOCOL_VERSION = 1
PREVIEW_FOLDER = "preview"
RESULT_FOLDER = "result"


@dataclass(frozen=True)
class Request:
    model: str
    images: dict[str, str]
    samples: int
    seed: int
    device: str
    preview: bool
    folder: str
    """Where the worker leaves the preview and the result."""


def send(stream: IO[bytes], **message: Any) -> None:
    stream.write(json.dumps(message).encode() + b"\n")
    stream.flush()
