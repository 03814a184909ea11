"""The files that a path stands for, and the bytes that they hold."""

import glob
import io
import itertools
import logging
import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from urnlda.dataflow.engine import LakeFormat, Listing, Part, UnwantedTimes
from urnlda.dataflow.files import Entry, Files, alternatives
from urnlda.dataflow.parquet import SUCCESS
from urnlda.dataflow.records import fold
from urnlda.errors import InputError
from urnlda.inputs.commit_logs import DELTA_LOG, Folders, committed, refuse_tables
from urnlda.notices import warn
from urnlda.settings import EventSettings
from urnlda.values.ids import TEXT
from urnlda.values.times import MICROS_PER_DAY, NO_TIME, read_times, to_micros

log = logging.getLogger(__name__)

_CODECS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d(1AY&SY|\x17rE8P)": "bz2",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",
}
_OTHER_CODECS = {
    rb"\xfd7zXZ": "xz",
    rb"\x5d\0\0": "lzma",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": "lz4",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": "snappy",
    rb"\x89LZO": "lzo",
    rb"LZIP": "lzip",
    rb"\x1f\x9d": "compress",
    rb"7z\xbc\xaf": "7z",
    rb"Rar!\x1a": "rar",
    rb"\x78[\x01\x9c\xda]": "deflate",
}
_CODECS_WITHOUT_A_MARK = re.compile(r"\.(snappy|lz4|lzo|deflate|br|brotli)$")
_FORMATS = {
    rb"PK\x03\x04": "a zip archive or a workbook",
    rb"\xd0\xcf\x11\xe0": "a workbook",
    rb"ORC[\x00-\x1f]": "ORC",
    rb"Obj\x01": "Avro",
    rb"ARROW1": "an Arrow file",
    rb"(?s).{257}ustar[\0 ]": "a tar archive",
}
_NO_DATA = re.compile(
    r"(.*(_\$folder\$|manifest|\.(crc|md5|sha\d+|metadata))|manifest(-\w+)?\.json"
    r"|readme(\.\w+)?|thumbs\.db|desktop\.ini)",
    re.IGNORECASE,
)
"""The names of the markers, manifests and checksums that writers put beside a table's parts."""
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_FIRST, _LAST = date(1700, 1, 1), date(2250, 1, 1)  # Within what nanoseconds can hold.
_EPOCHS = 10**9, 9 * 10**9  # seconds, between which a number's size surely tells its unit
_YEARS_OF_TEXT = 30


def _seconds(day: date) -> int:
    seconds = int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())
    return min(max(seconds, _EPOCHS[0]), _EPOCHS[1])


def outside_window(settings: EventSettings) -> UnwantedTimes | None:
    """Return the times outside a window, with a day to spare on each side for any time zone.

    None can be told where a row may take its time from another, or where times have a format.
    """
    if not (settings.since or settings.until) or settings.order_col or settings.time_format:
        return None
    days, texts = [], []
    if settings.since and _FIRST < (since := settings.instant(settings.since).date()) < _LAST:
        end = since - timedelta(days=1)
        days.append((_FIRST, end))
        # Text that begins with its year sorts by it. 2024-6-5 sorts later than its time, so the
        # same cannot be said after the window.
        years = range(end.year - _YEARS_OF_TEXT, end.year + 1)
        texts = [(f"{year}-", min(f"{year}.", end.isoformat())) for year in years]
    if settings.until and _FIRST < (until := settings.instant(settings.until).date()) < _LAST:
        days.append((until + timedelta(days=2), _LAST))
    units = (10**power for power in (0, 3, 6, 9))
    numbers = [
        (_seconds(low) * unit, _seconds(high) * unit) for unit in units for low, high in days
    ]
    return UnwantedTimes(days, numbers, texts)


def _marked(head: bytes, marks: dict[bytes, str]) -> str | None:
    return next((name for mark, name in marks.items() if re.match(mark, head)), None)


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    """Decompress a file, going by its first bytes, whatever its name is."""
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    codec = _marked(buffered.peek(16), _CODECS)
    return io.BufferedReader(pa.CompressedInputStream(buffered, codec)) if codec else buffered


def require_text(part: Part, head: bytes) -> None:
    """Refuse a file that is not text. `head` is from `decompressed`."""
    by_name = _CODECS_WITHOUT_A_MARK.search(part.path)
    if codec := _marked(head, _OTHER_CODECS | _CODECS) or (by_name and by_name[1]):
        raise InputError(
            f"{part.path} is compressed with {codec}. Text is read plain, or compressed once with "
            "gzip, bzip2 or zstd."
        )
    if kind := _marked(head, _FORMATS | {b"PAR1": "Parquet, compressed or among text files"}):
        raise InputError(f"{part.path} is {kind}. Give Parquet, CSV or JSON lines, and one kind.")


def is_parquet(files: Files, listing: Listing) -> bool:
    """Tell whether a table is Parquet, and refuse one of which only some files are."""

    def has_mark(part: Part) -> bool:
        with files.open(part.path) as stream:
            return stream.read(4) == b"PAR1"

    others = [part for part in listing.parts if not part.path.endswith(".parquet")]
    if len(others) == len(listing.parts):
        return has_mark(others[0])
    if stray := next(itertools.filterfalse(has_mark, others), None):
        raise InputError(
            f"{stray.path} is not Parquet, and other files of {listing.name} are. Move it, or name "
            "the parts with a glob that ends in *.parquet."
        )
    return True


def lake_format(files: Files, tops: list[Entry]) -> LakeFormat | None:
    """Name the format, if this is one whole table that Spark can open by its folder."""
    if len(tops) != 1 or not tops[0].is_folder:
        return None
    if files.exists(f"{tops[0].path}/{DELTA_LOG}"):
        return "delta"
    # Only a Hadoop catalog keeps the name of a table's latest metadata in its folder.
    return "iceberg" if files.exists(f"{tops[0].path}/metadata/version-hint.text") else None


class Pruner:
    """A filter that passes over folders whose date is outside the window, without listing them."""

    def __init__(self, settings: EventSettings | None = None) -> None:
        settings = settings or EventSettings()
        # The events' own format is not that of the folders' names.
        self._settings = settings.model_copy(update={"time_format": None})
        self.outside = outside_window(settings)
        self.column = settings.partition_col if settings.since or settings.until else None
        self.skipped = 0
        self.has_column = False

    def _day(self, value: str) -> int:
        if re.fullmatch(r"\d{9,}|\d{4}-?W\d\d", value):  # 2024063018 is an hour, and no epoch time.
            return NO_TIME
        return int(read_times(pa.array([value], TEXT), self._settings).micros[0])

    def _outside(self, values: Iterable[str]) -> set[str]:
        """Return the values of the partition column that are outside the window.

        A partition reaches as far as the next, so that one of a week or a month is not lost.
        Nothing says where the last one ends.
        """
        days = {each: self._day(each) for each in values}
        starts = sorted(set(days.values()) - {NO_TIME})
        window = self._settings.since, self._settings.until
        since, until = (at and to_micros(self._settings.instant(at)) for at in window)
        # A day to spare on each side, since the folders may go by another time zone.
        outside = {
            start
            for start, end in itertools.pairwise([*starts, math.inf])
            if (since and end + MICROS_PER_DAY <= since)
            or (until and start - MICROS_PER_DAY >= until)
        }
        return {each for each, day in days.items() if day in outside}

    def _values(self, folders: Iterable[str]) -> dict[str, str]:
        """Return the value in each name like `dt=2024-06-30` that is of the partition column."""
        parts = ((each, *each.partition("=")) for each in folders if self.column)
        own = fold(self.column or "")
        return {each: unquote(value) for each, name, _, value in parts if fold(name) == own}

    def folders_outside(self, names: Iterable[str]) -> set[str]:
        values = self._values(names)
        outside = self._outside(values.values())
        return {name for name, value in values.items() if value in outside}

    def kept(self, siblings: list[Entry]) -> list[Entry]:
        """Return the entries that may hold times in the window, and count the others."""
        names = [each.name for each in siblings if each.is_folder]
        self.has_column |= bool(self._values(names))
        outside = self.folders_outside(names)
        self.skipped += sum(name in outside for name in names)
        return [each for each in siblings if each.name not in outside]

    def unwanted(self, values: list[str]) -> list[str]:
        """Return the values of a table's partition column that are outside the window."""
        found = sorted(self._outside(values))
        self.skipped += len(found)
        return found


def _walk(folders: Folders, entry: Entry, pruner: Pruner) -> list[Entry]:
    if not entry.is_folder:
        return [entry]
    inside = pruner.kept([each for each in folders.entries(entry.path) if each.is_visible])
    return [file for each in inside for file in _walk(folders, each, pruner)]


def _without_notes(entries: list[Entry]) -> list[Entry]:
    """Return the files that hold a table's rows. A lone file does, whatever its name is."""
    others = {each for each in entries if len(entries) > 1 and _NO_DATA.fullmatch(each.name)}
    if others:
        log.info(f"Files passed over as holding no rows: {len(others)}, like {min(others).path}.")
    return [each for each in entries if each not in others]


def _refuse_missing(
    files: Files, path: str, entries: list[Entry], listed: dict[str, str], pruner: Pruner
) -> None:
    """Refuse a table that lacks a file which its log has `listed`, and which would be read."""
    if not (unseen := listed.keys() - {each.path for each in entries}):
        return
    whole = files.absolute(path)
    patterns = [glob.escape(whole)] if files.exists(path) else alternatives(whole)
    outside = pruner.folders_outside({name for file in listed for name in file.split("/")[:-1]})
    for file in sorted(each for each in unseen if outside.isdisjoint(each.split("/"))):
        steps = PurePosixPath(file), *PurePosixPath(file).parents
        is_asked = any(step.match(each) for step in steps for each in patterns)
        if is_asked and not files.exists(file):  # A stream may have added it since the listing.
            raise InputError(
                f"{file} is missing, and is committed, going by {listed[file]}. Restore it, or "
                "export the table again. If old partitions are deleted on purpose, pass over them "
                "with --since and events.partition_col."
            )


def list_parts(files: Files, path: str, tops: list[Entry], pruner: Pruner) -> Listing:
    kept, tree = set(pruner.kept(tops)), Folders(files)
    found = {top.path: _walk(tree, top, pruner) if top in kept else [] for top in tops}
    top_of = {entry: top for top, each in found.items() for entry in each}
    refuse_tables(tree, path, list(top_of))
    entries, listed = committed(tree, path, list(top_of))
    entries = _without_notes(entries)
    if pruner.column and not pruner.has_column:
        raise InputError(
            f"{path} has no folders like {pruner.column}=2024-06-30. Check events.partition_col."
        )
    if pruner.skipped and not any(entry.size for entry in entries):
        raise InputError(f"{path} has no folder in the window. Check --since and --until.")
    if not any(entry.size for entry in entries):
        raise InputError(f"{path} is empty. Give Parquet, CSV or JSON lines with at least one row.")
    if hidden := [entry.name for entry in entries if entry.name[0] in "._"]:
        raise InputError(f"Spark skips {hidden[0]}, as it starts with '{hidden[0][0]}'. Rename it.")
    _refuse_empty_parts(files, entries)
    _refuse_missing(files, path, entries, listed, pruner)
    folders = {
        entry: (top_of[entry], *entry.path.removeprefix(top_of[entry]).split("/")[1:-1])
        for entry in entries
        if entry.size
    }
    inside = set(folders.values())
    # As in Spark, folders give columns only where they are one even tree of partitions.
    trees = {tuple(name.partition("=")[0] for name in each[1:]) for each in inside}
    is_plain = any("=" not in name for each in inside for name in each[1:])
    is_nested = is_plain or len(trees) > 1 or (len(tops) > 1 and any(trees))
    parts = [
        Part(entry.path, entry.size, {} if is_nested else dict(map(_partition, names[1:])))
        for entry, names in folders.items()
    ]
    return Listing(path, list(found), parts)


def _partition(folder: str) -> tuple[str, str | None]:
    name, _, value = folder.partition("=")
    return unquote(name), None if value == _NULL_PARTITION else unquote(value)


def _refuse_empty_parts(files: Files, entries: list[Entry]) -> None:
    """Refuse empty part files.

    An empty file that is named like the others is a part whose rows are missing.
    """

    def ending(entry: Entry) -> str:
        return entry.name.rpartition(".")[2] if "." in entry.name else entry.name[:4]

    endings = {ending(entry) for entry in entries if entry.size}
    for entry in entries:
        if entry.size or not (ending(entry) in endings or entry.name.startswith("part")):
            continue
        is_plain_text = re.search(r"\.(csv|tsv|txt|jsonl?|ndjson)$", entry.name)
        if not (is_plain_text and files.exists(f"{entry.path.rpartition('/')[0]}/{SUCCESS}")):
            raise InputError(
                f"{entry.path} has 0 bytes: it was cut short, or is still being written. "
                "Export it again, or remove it if it has no rows."
            )
        warn(f"{entry.path} is empty. Its folder has {SUCCESS}, so it is taken to have no rows.")
