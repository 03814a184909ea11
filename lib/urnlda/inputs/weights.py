"""Weights, from numbers, durations or text in any common spelling."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.inputs.faults import DropReasons, Origin, as_mask, require_flat
from urnlda.kernels.arrays import Float64Array
from urnlda.values.durations import seconds_of
from urnlda.values.ids import TEXT, is_numeric
from urnlda.values.pair_sums import MAX_WEIGHT

_PLAIN = r"^-?(\d+|0\.\d+|\d+\.(\d\d?|\d{4,}))([eE][-+]?\d+)?$"
_SIGNS_AND_SPACES = str.maketrans("\u2212", "-", "\u00a0\u202f'’ ")


def read_weights(
    column: pa.Array, origin: Origin, decimal: str | None
) -> tuple[Float64Array, DropReasons]:
    """Read a column of weights, with NaN where there is none."""
    reasons: DropReasons = []
    require_flat(column, "a weight or a value", origin, "Give one number.")
    if pa.types.is_duration(column.type):
        micros = column.cast(pa.duration("us"), safe=False).cast(pa.int64())
        numbers = np.array(micros.cast(pa.float64(), safe=False).fill_null(np.nan)) / 1e6
    elif is_numeric(column.type) or column.type == pa.bool_():
        numbers = np.array(column.cast(pa.float64(), safe=False).fill_null(np.nan))
    else:
        distinct = column.cast(TEXT).fill_null("").dictionary_encode()
        texts, at = distinct.dictionary, distinct.indices.to_numpy()
        is_plain = as_mask(pc.match_substring_regex(texts, _PLAIN))
        values = np.empty(len(texts))
        values[is_plain] = texts.filter(is_plain).cast(pa.float64())
        others = texts.filter(~is_plain).to_pylist()
        values[~is_plain] = [_number(text, decimal, origin.delimiters) for text in others]
        numbers = values[at]
        if not decimal:  # 1,234 may be a thousand or one. So may 1.234, beside semicolons.
            marks = ",." if ";" in origin.delimiters else ","
            pattern = rf"^\s*[-+\x{{2212}}(]? ?[1-9]\d{{0,2}}[{marks}]\d{{3}}[-)]?\s*$"
            is_ambiguous = as_mask(pc.match_substring_regex(texts, pattern))
            reasons.append(("ambiguous_number", is_ambiguous[at]))
    numbers[~(abs(numbers) < MAX_WEIGHT)] = np.nan
    return numbers, [*reasons, ("unreadable_weight", np.isnan(numbers))]


def _number(text: str, decimal: str | None, delimiters: str) -> float:
    if (seconds := seconds_of(text)) is not None:
        return seconds
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text.translate(_SIGNS_AND_SPACES))
    # One setting serves every table, so it never turns 1.000 into 1000 where commas split fields.
    groups = 1 if decimal == "comma" and delimiters.strip(",") else 2
    points = rf"^[-+]?[1-9]\d{{0,2}}(\.\d{{3}}){{{groups},}}$"
    commas = rf"^[-+]?[1-9]\d{{0,2}}(,\d{{2,3}}){{{0 if decimal == 'point' else 1},}},\d{{3}}$"
    if re.search(rf"{commas}|,\d{{3}}\.\d+$", text):
        text = text.replace(",", "")
    elif re.search(rf"{points}|,\d+([eE][-+]?\d+)?$", text):
        text = text.replace(".", "").replace(",", ".")
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


def read_values(
    column: pa.Array, origin: Origin, decimal: str | None
) -> tuple[Float64Array, DropReasons]:
    """Read sums of money, with or without a currency. A row that has none is still trained on."""
    if column.type == TEXT:
        column = pc.replace_substring_regex(column, r"\p{Sc}|^\s*[A-Z]{3}\b|\b[A-Z]{3}\s*$", "")
    values, reasons = read_weights(column, origin, decimal)
    return values, [each for each in reasons if each[0] != "unreadable_weight"]
