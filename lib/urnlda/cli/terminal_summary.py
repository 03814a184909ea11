"""A published run's themes and topics, as the terminal shows them."""

import sys
from typing import Any

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.dataflow.files import Files
from urnlda.dataflow.frames import reading
from urnlda.dataflow.parquet import read_table
from urnlda.errors import InputError
from urnlda.notices import warn
from urnlda.runs.attempt import Published

_TOPICS_SHOWN, _TOPICS_PER_THEME = 50, 3


def print_summary(files: Files, run: Published) -> None:
    try:
        themes, topics = (_by_size(files, run, name) for name in ("theme", "topic"))
    except InputError as error:  # The run is published, so the job has not failed.
        warn(str(error))
        return
    if themes:
        print(f"\ntheme  share  {'name':{MAX_NAME_LENGTH}}  members  largest topics")
    for row in themes:
        names = [each["name"] for each in topics if each["theme_id"] == row["theme_id"]]
        more = f" · and {len(names) - _TOPICS_PER_THEME} more" * (len(names) > _TOPICS_PER_THEME)
        largest = " · ".join(names[:_TOPICS_PER_THEME])
        text = f"{row['name']:{MAX_NAME_LENGTH}}  {row['n_members']:7,}  {largest}{more}"
        print(f"{row['theme_id']:5} {row['share']:6.1%}  {_printable(text)}")
    print(f"\ntopic  share  {'name':{MAX_NAME_LENGTH}}  top items")
    for row in topics[:_TOPICS_SHOWN]:
        text = _printable(f"{row.get('name', ''):{MAX_NAME_LENGTH}}  {row['label']}")
        marks = "".join(
            f"  [{each}]" for each in (row["flag"], row.get("hidden") and "hidden") if each
        )
        print(f"{row['topic_id']:5} {row['share']:6.1%}  {text}{marks}")
    if len(topics) > _TOPICS_SHOWN:
        print(f"and {len(topics) - _TOPICS_SHOWN:,} smaller topics, in {run.path}/topics")


def _by_size(files: Files, run: Published, kind: str) -> list[dict[str, Any]]:
    if f"{kind}s" not in run.manifest["tables"]:
        return []
    with reading(f"{run.path}/{kind}s"):
        table = read_table(files, f"{run.path}/{kind}s")
    return table.sort_by([("share", "descending"), (f"{kind}_id", "ascending")]).to_pylist()


def _printable(text: str) -> str:
    """Replace what could steer the terminal, or what it cannot show. Joiners are spelling."""
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(each if each.isprintable() or each in "\u200c\u200d" else "?" for each in text)
    return text.encode(encoding, "replace").decode(encoding)
