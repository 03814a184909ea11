"""The page, as one file that needs no network."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
from pyspark.sql import DataFrame

from urnlda.model.stored import REPORT
from urnlda.model.summary import Summary
from urnlda.report.content import as_json, page_data, shown_cells
from urnlda.spark.files import Files, literal


def render(manifest: Mapping[str, Any], data: Mapping[str, Any]) -> bytes:
    from plotly.offline import get_plotlyjs

    own = resources.files(__package__) / "assets"
    page, style, script = (
        (own / name).read_text(encoding="utf-8") for name in ("page.html", "page.css", "page.js")
    )
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters["number"] = "{:,}".format
    templates.filters["percent"] = "{:.1%}".format
    parts = {"style": style, "script": script, "plotly": get_plotlyjs(), "data": as_json(data)}
    return templates.from_string(page).render(run=manifest, topics=data["topics"], **parts).encode()


def write_report(
    folder: str, manifest: Mapping[str, Any], summary: Summary, items: DataFrame
) -> str:
    """Write the page of the run at `folder`, which has its `topics` and `topic_lineage`."""
    spark = items.sparkSession
    topics, links = (
        spark.read.parquet(literal(f"{folder}/{name}")).collect()
        for name in ("topics", "topic_lineage")
    )
    data = page_data(manifest, shown_cells(items, summary), sorted(topics), links)
    Files(spark).write(f"{folder}/{REPORT}", render(manifest, data))
    return f"{folder}/{REPORT}"
