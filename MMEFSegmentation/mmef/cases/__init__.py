"""Cases, in the layouts in which researchers have them."""

from mmef.cases.case import Case, LoadedCase
from mmef.cases.find import find_cases, list_cases

__all__ = ["Case", "LoadedCase", "find_cases", "list_cases"]
