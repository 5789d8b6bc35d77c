"""Running every check."""

from collections.abc import Callable, Collection, Mapping

from mmef.checks.refusal import CHECKS, CheckError
from mmef.model.card import Card
from mmef.volumes.prepare import Averaged, Scan


def run_checks(
    card: Card, wholes: Mapping[str, Averaged], scans: Mapping[str, Scan], override: Collection[str]
) -> tuple[str, ...]:
    """Raise the first failure that is not overridden, or return those that are.

    `wholes` are the images before any region of interest was cut out of them.
    """
    first, *others = scans
    apart = [name for name in others if not (scans[name].box & scans[first].box).voxels]
    faults: dict[str, Callable[[], str | None]] = {
        "overlap": lambda: next(
            (f"{name} and {first} do not overlap in space. Register them." for name in apart), None
        )
    }
    failed = []
    for check in CHECKS:
        if check in faults and (cause := faults[check]()):
            if check not in override:
                raise CheckError(check, cause)
            failed.append(check)
    return tuple(failed)
