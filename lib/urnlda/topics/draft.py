"""A curation file that lists a run's themes and topics, for a team to edit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tomli_w

from urnlda.model.top_lists import TopLists, top_items
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.summary import Summary, Theme

_ITEMS_SHOWN, _TOPICS_SHOWN, _WIDTH = 8, 40, 90

_HEAD = """\
# The themes and topics of run {}, with the curation that it had. Give it to train as --curation.
# As it is, it changes nothing. Uncomment an entry to keep its topic and name from night to night.
# A [[topic]] takes name, merge = [ids], hidden = true and seeds = [item ids].
# A [[theme]] takes name, and topics = [ids] that belong to it whatever else does.
"""


def draft_curation(model: BlockedModel) -> str:
    """Return the file's text, with each theme followed by its topics, from the largest."""
    summary, lists = model.summary, top_items(model.items, model.summary.arrays, model.catalogue)
    by_size = np.argsort(-np.array(summary.share), kind="stable")
    shares, entries = summary.theme_sums(np.array(summary.share)), [_HEAD.format(summary.run_id)]
    for theme in [*np.argsort(-shares, kind="stable").tolist(), -1]:
        topics = by_size[summary.theme_of[by_size] == theme].tolist()
        if theme >= 0:
            entries.append(_theme_entry(summary, summary.themes[theme], shares[theme], topics))
        entries += [_topic_entry(model, lists, at) for at in topics]
    return "\n".join(entries)


def _entry(kind: str, values: Mapping[str, Any], comments: Iterable[str], *, is_named: bool) -> str:
    """Write one entry, with whatever the run's own curation did not say commented out."""
    given = {key: value for key, value in values.items() if key == "id" or value}
    notes = [each[:_WIDTH] for each in comments]
    if not (is_named or given.keys() - {"id", "name"}):
        lines = tomli_w.dumps(given).splitlines()
        return _commented([f"[[{kind}]]", *lines, *(f"# {each}" for each in notes)])
    if "name" in given and not is_named:
        notes.insert(0, tomli_w.dumps({"name": given.pop("name")}))
    return f"[[{kind}]]\n{tomli_w.dumps(given)}{_commented(notes)}"


def _commented(lines: Iterable[str]) -> str:
    """Keep each comment to one line, so that a title cannot end it."""
    kept = (
        "".join(each if each.isprintable() else " " for each in line).rstrip() for line in lines
    )
    return "".join(f"# {line}\n" for line in kept)


def _theme_entry(summary: Summary, theme: Theme, share: float, topics: Sequence[int]) -> str:
    comments = [f"{share:.1%} of activity, in these topics:"]
    comments += [f"  {summary.topic_ids[at]}: {summary.names[at]}" for at in topics[:_TOPICS_SHOWN]]
    return _entry(
        "theme",
        {"id": theme.theme_id, "name": theme.name, "topics": theme.placed},
        comments,
        is_named=theme.is_named,
    )


def _topic_entry(model: BlockedModel, lists: TopLists, at: int) -> str:
    summary, topic_id = model.summary, model.summary.topic_ids[at]
    started = [each.seeds for each in summary.seeded if each.topic_id == topic_id]
    values = {
        "id": topic_id,
        "name": summary.names[at] if summary.names else None,
        "merge": [each for each in summary.parts_by_id.get(topic_id, ()) if each != topic_id],
        "hidden": topic_id in summary.hidden and topic_id not in summary.hidden_with,
        "seeds": summary.seeds.get(topic_id, started[0] if started else None),
    }
    items = lists.items[lists.starts[at] : lists.starts[at + 1]][:_ITEMS_SHOWN]
    keys, titles = (each.take(items).to_pylist() for each in (model.catalogue.keys, model.titles))
    lines = (
        f"  {key[:40]}: {title}" if title else f"  {key}"
        for key, title in zip(keys, titles, strict=True)
    )
    return _entry(
        "topic",
        values,
        [f"{summary.share[at]:.2%} of activity, led by:", *lines],
        is_named=topic_id in summary.named,
    )
