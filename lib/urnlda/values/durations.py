"""Lengths of time, such as how long a user watched."""

import re

_SECONDS = r"(\d{1,9}(?:\.\d{1,9})?)"
_CLOCK = re.compile(
    rf"(?:(\d{{1,9}}) days?,? )?(?:(\d{{1,9}}):)?(\d{{1,9}}):(?=[0-5]\d\b){_SECONDS}"
)
_ISO = re.compile(
    rf"P(?=.*\d)(?:(\d{{1,9}})D)?(?:T(?:(\d{{1,9}})H)?(?:(\d{{1,9}})M)?(?:{_SECONDS}S)?)?"
)
_UNITS = 86400, 3600, 60, 1


def seconds_of(text: str) -> float | None:
    """Read `00:41:10`, `41:10`, `1 day, 0:41:10` or `PT41M10S`. Return None for any other text."""
    if not (found := _CLOCK.fullmatch(text.strip()) or _ISO.fullmatch(text.strip())):
        return None
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), _UNITS, strict=True))
