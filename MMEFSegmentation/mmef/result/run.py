"""The record of a run: what a reader needs to repeat it. It never names the patient."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    """How the masses came about."""

    version: str
    model_sha256: str
    samples: int
    seed: int
    device: str
    device_reason: str
    overrides: tuple[str, ...] = ()
    """The checks that the input failed, and that the user chose to pass over."""
