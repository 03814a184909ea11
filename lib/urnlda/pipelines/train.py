"""The `train` job."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from urnlda.contracts import FORMAT_VERSION, TABLES
from urnlda.errors import OutputError
from urnlda.model.amounts import from_micros
from urnlda.model.stored import MODEL, MODEL_ITEMS
from urnlda.model.summary import Summary
from urnlda.pipelines.reading import Inputs, Sources, read_inputs
from urnlda.publish import tables
from urnlda.publish.model_items import model_items, with_cold_items
from urnlda.publish.run import Run
from urnlda.publish.staging import Draft, Output, checked_run_id
from urnlda.scoring.histories import known_pairs, scoring_tasks
from urnlda.scoring.profiles import user_topics
from urnlda.settings import Settings, resolve
from urnlda.spark.scratch import Scratch
from urnlda.spark.session import require_rdds
from urnlda.training.plan import describe_plan, make_plan
from urnlda.training.trainer import Trained, fit_model

log = logging.getLogger(__name__)


class Target(NamedTuple):
    """Where a run goes."""

    folder: str
    run_id: str | None = None
    replace: bool = False


@contextmanager
def _timed(timings: dict[str, float], name: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    timings[name] = round(time.monotonic() - began, 2)


def train(spark: SparkSession, sources: Sources, target: Target, settings: Settings) -> Run:
    require_rdds(spark)
    output = Output(spark, target.folder, checked_run_id(target.run_id))
    timings: dict[str, float] = {}
    finished = output.finished()
    with output.drafting() as draft:
        scratch = Scratch(f"{draft.work}/tables")
        with _timed(timings, "read"):
            inputs = read_inputs(spark, sources, settings, scratch)
        if finished and not target.replace:
            _require_same(output, finished, inputs, settings)
            log.info(
                "%s is already published, from this input and these settings.", output.run_folder
            )
            output.point_latest(finished, is_retry=True)
            return Run(spark, output.run_folder, finished)
        if inputs.graph and settings.training.sampler not in ("urn", "graph-mh"):
            log.info("This sampler trains without the graph, which only places new items.")
        edges = inputs.graph.observed_rows if inputs.graph else 0
        plan = make_plan(
            settings, inputs.corpus.sizes, spark.sparkContext.defaultParallelism, edges
        )
        log.info("Plan: %s.", describe_plan(plan, settings))
        with _timed(timings, "train"):
            trained = fit_model(inputs.corpus, inputs.graph, settings, plan, draft.work)
        log.info("Writing the tables.")
        with _timed(timings, "write"):
            items = _write_items(draft, inputs, trained, scratch)
            summary = _summary(output.run_id, inputs, trained, items.count(), settings)
            draft.write_document(MODEL, summary.model_dump(mode="json"))
            _write_tables(draft, inputs, trained, items, summary)
        manifest = _manifest(summary, inputs, trained, settings, timings)
        output.publish(draft, manifest, replace=target.replace)
    log.info("Published %s", output.run_folder)
    return Run(spark, output.run_folder, manifest)


def _require_same(
    output: Output, manifest: dict[str, Any], inputs: Inputs, settings: Settings
) -> None:
    if resolve(manifest["settings"]).shaping() != settings.shaping():
        other = "other settings"
    elif manifest["input_fingerprint"] != inputs.fingerprint:
        other = "other input"
    else:
        return
    raise OutputError(
        f"{output.run_folder} is already published, from {other}. "
        "Give another --run-id, or add --replace."
    )


def _write_items(draft: Draft, inputs: Inputs, trained: Trained, scratch: Scratch) -> DataFrame:
    items = inputs.corpus.catalogue.join(trained.rows, "item")
    if inputs.graph and inputs.graph.cold_rows:
        count = inputs.corpus.sizes.total_items
        items = with_cold_items(scratch.keep(items), count, inputs.graph.cold, inputs.excluded)
    return draft.write_table(MODEL_ITEMS, model_items(items, inputs.titles))


def _summary(
    run_id: str, inputs: Inputs, trained: Trained, items: int, settings: Settings
) -> Summary:
    arrays, end = trained.topics.arrays, inputs.pairs.end
    return Summary(
        run_id=run_id,
        events=settings.events,
        end=None if end is None else from_micros(end),
        items=items,
        beta=arrays.beta,
        topic_ids=list(range(len(arrays.alpha))),
        alpha=arrays.alpha.tolist(),
        scale=arrays.scale.tolist(),
        floor=arrays.floor.tolist(),
        share=trained.topics.share.tolist(),
    )


def _write_tables(
    draft: Draft, inputs: Inputs, trained: Trained, items: DataFrame, summary: Summary
) -> None:
    def write(name: str, frame: DataFrame) -> None:
        draft.write_table(name, tables.conform(frame, name, summary.run_id))

    write("topic_items", tables.topic_items(items, summary))
    write("item_topics", tables.item_topics(items, summary))
    write("topics", tables.topics(items, summary, inputs.corpus, trained.topics.listed.tolist()))
    tasks = scoring_tasks(items.sparkSession, inputs.pairs.size)
    write("user_topics", user_topics(known_pairs(inputs.pairs.frame, items), tasks, items, summary))


def _manifest(
    summary: Summary,
    inputs: Inputs,
    trained: Trained,
    settings: Settings,
    timings: dict[str, float],
) -> dict[str, Any]:
    events = settings.events
    since, until = (at and events.instant(at).isoformat() for at in (events.since, events.until))
    return {
        "format_version": FORMAT_VERSION,
        "kind": "train",
        "run_id": summary.run_id,
        "model_run_id": summary.run_id,
        "urnlda_version": version("urnlda"),
        "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "since": since,
        "until": until,
        "tables": sorted(TABLES),
        "user_data": ["user_topics"],
        "settings": settings.model_dump(mode="json"),
        "input_fingerprint": inputs.fingerprint,
        **inputs.account,
        "metrics": {
            "log_likelihood": trained.fit.trace[-1][1],
            "log_likelihood_by_sweep": {str(sweep): value for sweep, value in trained.fit.trace},
            "alpha_sum": sum(summary.alpha),
            "beta": summary.beta,
            "items_from_graph": summary.items - inputs.corpus.sizes.total_items,
        },
        "timings": timings,
    }
