"""The page, as one file that needs no network."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

from urnlda.dataflow.files import Files
from urnlda.dataflow.parquet import read_table
from urnlda.evaluation.coherence import TOP
from urnlda.report.content import page_data
from urnlda.report.moves import NEARLY_EMPTY
from urnlda.report.products import as_json
from urnlda.settings import GraphSettings
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.documents import REPORT
from urnlda.stored.manifest import Manifest
from urnlda.topics.activity import MEMBER_LIFT
from urnlda.topics.flags import STEADY

SHOWN_TABLES = ("topics", "themes", "topic_lineage", "topic_trends")
_SCRIPTS = ("common", "charts", "map", "matching", "search", "lists", "detail", "changes", "page")
_REASONS = {
    "empty_row": "The row is empty",
    "malformed": "The row could not be split into its columns",
    "repeated_header": "The row repeats the header",
    "inside_quotes": "The line is inside a quoted field",
    "unreadable_time": "The time is missing or cannot be read",
    "unreadable_weight": "The weight is missing or cannot be read",
    "other_event_type": "The event is of a type that is not used",
    "no_user": "The row has no user",
    "no_item": "The row has no item",
    "return_ignored": "It is a return, and returns are ignored",
    "excluded_item": "The item is on the list of excluded items",
    "placeholder_id": "The user or the item is a placeholder, such as (not set)",
    "nets_to_zero_or_less": "The user returned all of it, or its weight is 0",
    "disliked": "The user rated it low, or disliked it",
    "unreadable_rating": "Its rating is not a number",
    "rare_item": "Too few users have the item",
    "missing_end": "The edge lacks one of its two items",
    "weight_not_positive": "The weight is zero or less",
    "self_loop": "The edge leads from an item to itself",
    "neighbour_has_no_events": "The edge leads to an item with no events",
    "id_of_another_type": "The id is not of the kind that the events have",
}


_LIMITS = {
    "steady": STEADY,
    "memberLift": MEMBER_LIFT,
    "nearlyEmpty": NEARLY_EMPTY,
    "topItems": TOP,
    # A topic is a strong match for a search if so much of it matches, or it holds so much of the
    # matches. It is a weak one if either share reaches the last.
    "strongPart": 0.25,
    "strongHold": 0.33,
    "weak": 0.02,
}


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _uses_graph(manifest: Mapping[str, Any]) -> bool:
    settings, tried = manifest["settings"], manifest["metrics"].get("graph_strength")
    graph = GraphSettings.model_construct(**settings["graph"])  # They may be of an older release.
    use = graph.use_by(settings["training"]["sampler"])
    return bool(use.strength if tried is None else tried)


def render(manifest: Mapping[str, Any], data: Mapping[str, Any] | None) -> bytes:
    """Fill in the page. Without `data`, it tells only of the run's health and input."""
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["number"] = "{:,}".format
    templates.filters["percent"] = "{:.1%}".format
    templates.filters["in_plain_words"] = lambda why: _REASONS.get(why, why.replace("_", " "))
    templates.filters["sentence"] = lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}."
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    script = script.replace("/* limits */ {}", as_json(_LIMITS), 1)
    parts = {"style": _asset("page.css"), "script": script, "data": as_json(data)}
    shown = {name: (data or {}).get(name, []) for name in ("topics", "themes", "periods")}
    return (
        templates.get_template("page.html")
        .render(
            run=manifest,
            limits=_LIMITS,
            uses_graph=data and _uses_graph(manifest),
            **shown,
            **parts,
        )
        .encode()
    )


def write_report(files: Files, folder: str, manifest: Manifest, model: BlockedModel | None) -> str:
    """Write the page of the run at `folder`. One that was refused for its input has no model."""
    names = (name for name in SHOWN_TABLES if name in manifest["tables"])
    tables = {name: read_table(files, f"{folder}/{name}") for name in names}
    data = page_data(manifest, model, tables) if model else None
    files.write(f"{folder}/{REPORT}", render(manifest, data))
    return f"{folder}/{REPORT}"
