"""The page, as one file that needs no network."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

from urnlda.dataflow.files import Files
from urnlda.dataflow.parquet import read_table
from urnlda.inputs.faults import in_plain_words
from urnlda.model.item_blocks import BlockedModel
from urnlda.model.stored import REPORT
from urnlda.publish.manifest import Manifest
from urnlda.report.content import as_json, page_data


def render(manifest: Mapping[str, Any], data: Mapping[str, Any]) -> bytes:
    from plotly.offline import get_plotlyjs

    own = resources.files(__package__) / "assets"
    page, style, script = (
        (own / name).read_text(encoding="utf-8") for name in ("page.html", "page.css", "page.js")
    )
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters["number"] = "{:,}".format
    templates.filters["percent"] = "{:.1%}".format
    templates.filters["in_plain_words"] = in_plain_words
    parts = {"style": style, "script": script, "plotly": get_plotlyjs(), "data": as_json(data)}
    return templates.from_string(page).render(run=manifest, topics=data["topics"], **parts).encode()


def write_report(files: Files, folder: str, manifest: Manifest, model: BlockedModel) -> str:
    """Write the page of the run at `folder`, which has its `topics` and `topic_lineage`."""
    topics, links = (read_table(files, f"{folder}/{name}") for name in ("topics", "topic_lineage"))
    files.write(f"{folder}/{REPORT}", render(manifest, page_data(manifest, model, topics, links)))
    return f"{folder}/{REPORT}"
