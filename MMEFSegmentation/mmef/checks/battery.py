"""Running every check. Each gives the cause and the remedy of a fault, or None."""

from collections.abc import Callable, Collection

from mmef.checks import alignment, identity, size, units
from mmef.checks.refusal import CHECKS, CheckError
from mmef.checks.submitted import Submitted

_FINDERS: dict[str, Callable[[Submitted], str | None]] = {
    "anatomy": size.too_much_anatomy,
    "region": size.too_large_a_region,
    "duplicate": identity.given_twice,
    "units": units.wrong_units,
    "modality": identity.wrong_modality,
    "overlap": alignment.too_little_overlap,
    "alignment": alignment.misalignment,
}


def run_checks(case: Submitted, override: Collection[str]) -> tuple[str, ...]:
    """Raise the first failure that is not overridden, or return those that are."""
    failed = []
    for check in CHECKS:
        if cause := _FINDERS[check](case):
            if check not in override:
                raise CheckError(check, cause)
            failed.append(check)
    return tuple(failed)
