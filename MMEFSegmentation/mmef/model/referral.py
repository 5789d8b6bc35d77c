"""What `mmef calibrate` stores in a card."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Referral:
    cases: int
