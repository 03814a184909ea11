"""Finding the value that was probably meant by one that matches nothing."""

import difflib
import re
from collections.abc import Sequence

_LEAST_LIKENESS = 0.8


def near_miss(wanted: str, known: Sequence[str]) -> str | None:
    """Return a known value that is a typing error away, or that begins with all of `wanted`.

    Values with other digits, like two sizes or two codes, are never near.
    """
    digits = re.findall(r"\d+", wanted)
    known = [each for each in known if re.findall(r"\d+", each) == digits]
    longer = (each for each in known if re.match(rf"{re.escape(wanted)}[\W_]", each))
    close = difflib.get_close_matches(wanted, known, 1, _LEAST_LIKENESS)
    return close[0] if close else next(longer, None)
