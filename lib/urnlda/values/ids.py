"""Ids as text, by which they are hashed and matched, and back again as the type they came in."""

import contextlib
import itertools
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.frames import SIGNED
from urnlda.kernels.arrays import BoolArray, Int64Array, UInt64Array
from urnlda.kernels.keys import hash_bytes

TEXT = pa.large_string()
WHOLE_FLOAT = r"^(-?\d+)\.0$"
"""What pandas makes of a whole number, in a column that has a gap."""
NO_VALUE = (
    r"(not[ _]?(set|provided|available)|null|nil|none|nan|nat|n/?a|undefined|unknown|missing|blank"
    r"|empty|object object)"
)
"""The words that programs write in a missing value's place."""
NO_ID = rf"^(\\N|#N/A|\(other\)|[(\[<]{NO_VALUE}[)\]>])$"
"""Those spellings of them that are surely no one's id."""
UUID_TEXT = r"^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_WHOLE = r"^-?\d+$"
_SPARE_ZEROS = r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0+)$"
_BYTES = "\\x"
"""What the text of a binary id begins with, before its hex digits, as in PostgreSQL."""
_FAR_MORE = 4

_IDS_SAMPLED = 5000


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def is_past_floats(numbers: pa.Array) -> BoolArray:
    """Tell which numbers are so large that a float of their width stands for several whole ones."""
    bits = 24 if numbers.type == pa.float32() else 53
    sizes = abs(numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return np.isfinite(sizes) & (sizes >= 2**bits)


def id_text(value: object) -> str | None:
    """Return an id as text. Equal numbers have one text, whatever their type."""
    if isinstance(value, bytes | bytearray):
        return _BYTES + value.hex()
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if not isinstance(value, float | np.floating | Decimal):
        return None if value is None else str(value)
    if not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return str(int(value)) if value == int(value) else f"{Decimal(str(value)):f}".rstrip("0")


def id_texts(ids: pa.Array) -> pa.Array:
    """Return ids as text, with null for a missing, NaN or blank id."""
    kind = ids.type
    if pa.types.is_decimal(kind) and kind.scale == 0:
        return ids.cast(TEXT)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        with contextlib.suppress(pa.ArrowException):
            return ids.cast(pa.int64()).cast(TEXT)
        values = (
            ids.to_numpy(zero_copy_only=False) if pa.types.is_floating(kind) else ids.to_pylist()
        )
        return pa.array(list(map(id_text, values)), TEXT)
    if is_binary(kind):
        return pa.array(list(map(id_text, ids.to_pylist())), TEXT)
    texts = ids.cast(TEXT)
    if pa.types.is_integer(kind):
        return texts
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(texts), ""), None, texts)


def typed_ids(keys: pa.Array, kind: pa.DataType) -> pa.Array:
    """Turn texts back into ids, as the reverse of `id_texts`.

    Null where a text is no id of that type.
    """

    def one(key: str) -> object:
        with contextlib.suppress(ValueError, pa.ArrowException):
            if is_binary(kind):
                return bytes.fromhex(key.removeprefix(_BYTES))
            return pa.scalar(key).cast(kind).as_py()
        return None

    if not is_binary(kind):
        with contextlib.suppress(pa.ArrowException):
            return keys.cast(kind)
    return pa.array(list(map(one, keys.to_pylist())), kind)


def common_type(kinds: Collection[pa.DataType]) -> pa.DataType:
    """Return the type of an id column whose parts have these types.

    It is never unsigned, so that it is the same whether or not the ids came through Spark.
    """
    kinds, widest = {SIGNED.get(kind, kind) for kind in kinds} - {pa.null()}, SIGNED[pa.uint64()]
    if len(kinds) == 1:
        return kinds.pop()
    if kinds and all(map(pa.types.is_integer, kinds - {widest})):
        return widest if widest in kinds else pa.int64()
    if kinds and all(map(is_numeric, kinds)):
        return pa.decimal128(38, 10) if any(map(pa.types.is_decimal, kinds)) else pa.float64()
    return TEXT


def hashes(keys: pa.Array) -> UInt64Array:
    """Hash each id's text. A null has the hash of the empty text."""
    keys = keys.fill_null("") if keys.null_count else keys
    _, offsets, content = keys.buffers()
    starts = np.frombuffer(offsets or bytes(8), np.int64)[keys.offset :][: len(keys) + 1]
    return hash_bytes(starts.copy(), np.frombuffer(content or b"", np.uint8).copy())


def without_point(keys: pa.Array) -> pa.Array:
    """Return 17850 for 17850.0, and any other text as it is."""
    return pc.replace_substring_regex(keys, WHOLE_FLOAT, r"\1")


def _texts_of_bytes(key: str) -> list[str]:
    """List the ways in which exports spell a binary id, the likeliest first."""
    try:
        content = bytes.fromhex(key.removeprefix(_BYTES))
    except ValueError:
        return [key]
    digits = [str(UUID(bytes=content))] if len(content) == 16 else []
    digits.append(content.hex())
    spelt = [*digits, *map(str.upper, digits), f"0x{content.hex().upper()}", f"0x{content.hex()}"]
    text = content.decode(errors="replace")  # Older writers do not mark text as text.
    return [text, *spelt] if text.isprintable() and "\ufffd" not in text else spelt


def _bytes_of_text(text: str) -> list[str]:
    """List the binary ids that some text may spell."""
    digits = re.sub(r"^(0x|\\x|\{)|[-}]", "", text.lower())
    return [_BYTES + text.encode(errors="replace").hex(), _BYTES + digits]


def _are_bytes(keys: pa.Array) -> bool:
    return bool(pc.all(pc.starts_with(keys, _BYTES)).as_py())


def readable(keys: pa.Array) -> pa.Array:
    """Return binary ids as a list of text would likeliest spell them, and others as they are."""
    if not _are_bytes(keys):
        return keys
    return pa.array([key and _texts_of_bytes(key)[0] for key in keys.to_pylist()], TEXT)


def respelt(keys: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return the texts that another table's ids would have as ids of `kind`."""
    if is_binary(kind):
        return pc.replace_substring_regex(pc.utf8_lower(keys), UUID_TEXT, r"\\x\1\2\3\4\5")
    return without_point(keys) if is_numeric(kind) else readable(keys)


def _other_spellings(keys: pa.Array, known: pa.Array, kind: pa.DataType) -> list[pa.Array]:
    """Return other texts that `keys` may have among `known`, which are ids of `kind`."""
    if (are_bytes := _are_bytes(keys)) != _are_bytes(known):
        spell = _texts_of_bytes if are_bytes else _bytes_of_text
        texts = [spell(key) if key else [] for key in keys.to_pylist()]
        return [pa.array(each, TEXT) for each in itertools.zip_longest(*texts)]
    if is_numeric(kind):  # 17850.000 and 1.50 are numbers too, where the ids are numbers.
        return [pc.replace_substring_regex(keys, _SPARE_ZEROS, r"\1\2")]
    with_point = pc.binary_join_element_wise(keys, pa.scalar(".0", TEXT), pa.scalar("", TEXT))
    return [pc.if_else(pc.match_substring_regex(keys, _WHOLE), with_point, without_point(keys))]


def spellings(value: object, kind: pa.DataType) -> list[str | None]:
    """List the texts that `places` would try for one id, among ids of `kind`."""
    text = id_text(value)
    if text and is_binary(kind):
        return [text, *_bytes_of_text(text)]
    if text and is_numeric(kind):
        return [text, re.sub(_SPARE_ZEROS, r"\1\2", text)]
    if text and (whole := re.fullmatch(r"(-?\d+)(\.0)?", text)):
        return [text, whole[1] if whole[2] else f"{text}.0"]
    return [text]


def exact_places(keys: pa.Array, known: pa.Array) -> Int64Array:
    """Return where each of `keys` is in `known`, or -1."""
    if len(known) <= _FAR_MORE * len(keys):
        return _index_in(keys, known)
    # Arrow makes a hash table of `known`, which for a whole catalogue takes seconds.
    some = pc.indices_nonzero(pc.is_in(known, keys)).to_numpy().astype(np.int64)
    return np.append(some, -1)[_index_in(keys, known.take(some))]


def _index_in(keys: pa.Array, known: pa.Array) -> Int64Array:
    found = pc.index_in(keys, known, skip_nulls=True).fill_null(-1)
    return found.to_numpy().astype(np.int64)


def places(keys: pa.Array, known: pa.Array, kind: pa.DataType = TEXT) -> Int64Array:
    """Find keys as `exact_places` does, or else in another spelling.

    17850 matches 17850.0 unless that is an id too, and a binary id matches its text.
    """
    found = exact_places(keys, known)
    if len(missing := np.flatnonzero(found < 0)):
        for others in reversed(_other_spellings(keys.take(missing), known, kind)):
            at = exact_places(others, known)
            found[missing[at >= 0]] = at[at >= 0]
    return found


def is_listed(keys: pa.Array, listed: pa.Array, kind: pa.DataType) -> np.ndarray:
    """Tell whether each of `keys`, which are ids of `kind`, is in the list in any spelling."""
    both = pa.concat_arrays([listed, *_other_spellings(listed, keys, kind)])
    return exact_places(keys, both) >= 0


@dataclass
class IdSample:
    """The ids with the smallest hashes, which are the same however the log is cut up."""

    keys: pa.Array = field(default_factory=lambda: pa.array([], TEXT))

    @classmethod
    def of(cls, keys: pa.Array) -> "IdSample":
        keys = keys.drop_null()
        if len(keys) > _IDS_SAMPLED:
            keys = keys.take(np.argpartition(hashes(keys), _IDS_SAMPLED)[:_IDS_SAMPLED])
        return cls(keys)

    def __add__(self, other: "IdSample") -> "IdSample":
        return IdSample.of(pa.concat_arrays([self.keys, other.keys]).unique())

    def distinct(self) -> int:
        """Estimate the number of distinct ids, to within a few percent.

        A full sample holds the same share of the ids as it covers of the range of hashes.
        """
        if len(self.keys) < _IDS_SAMPLED:
            return len(self.keys)
        return _IDS_SAMPLED * 2**64 // int(hashes(self.keys).max())
