"""Each job's flags, handed to its pipeline, and its result, printed."""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from urnlda.cli.arguments import settings_layers
from urnlda.cli.status import failure_recorded
from urnlda.errors import SettingsError
from urnlda.inputs.source import reading
from urnlda.model.stored import REPORT
from urnlda.pipelines import demo
from urnlda.pipelines.evaluate import evaluate
from urnlda.pipelines.publishing import Target
from urnlda.pipelines.reading import Sources
from urnlda.pipelines.score import score
from urnlda.pipelines.stored import open_model
from urnlda.pipelines.train import train
from urnlda.pipelines.tune import tune
from urnlda.publish.folder import writing
from urnlda.publish.run import Run
from urnlda.report.page import write_report
from urnlda.settings import SettingsLike, resolve
from urnlda.spark.files import Files
from urnlda.spark.session import job_session

_TOPICS_SHOWN = 50


def _print_topics(run: Run) -> None:
    topics = sorted(run.topics.collect(), key=lambda row: (-row.share, row.topic_id))
    encoding = sys.stdout.encoding or "utf-8"
    print("\ntopic  share  top items")
    for row in topics[:_TOPICS_SHOWN]:
        label = "".join(letter if letter.isprintable() else "?" for letter in row.label)
        label = label.encode(encoding, "replace").decode(encoding)
        flag = f"  [{row.flag}]" if row.flag else ""
        print(f"{row.topic_id:5} {row.share:6.1%}  {label}{flag}")
    if len(topics) > _TOPICS_SHOWN:
        print(f"and {len(topics) - _TOPICS_SHOWN:,} smaller topics, in {run.path}/topics")


def _train(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    sources = Sources(args.events, args.edges, args.items)
    target = Target(args.output, args.run_id, args.replace, args.force_publish)
    run = train(spark, sources, target, resolve(*layers), args.warm_start)
    _print_topics(run)
    print(f"\nBrowse them in {run.path}/{REPORT}")


def _score(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored, target = open_model(spark, args.model), Target(args.output, args.run_id, args.replace)
    score(spark, stored, args.events, target, resolve(stored.inherited_settings(), *layers))


def _report(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored = open_model(spark, args.model)
    with writing(stored.path), reading(stored.path, planning=True):
        print(write_report(stored.path, stored.manifest, stored.summary, stored.items))


def _demo(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    with contextlib.ExitStack() as cleanup:
        folder = args.output or cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="urnlda-demo-")
        )
        target = Target(folder, args.run_id, args.replace)
        _print_topics(train(spark, demo.shop(spark), target, resolve(demo.SETTINGS, *layers)))
    if not args.output:
        print("\nThat run was temporary. Add --output DIR to keep its tables and its report.")


def _build_graph(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    from urnlda.pipelines import build_graph  # Its libraries take seconds to import.

    settings, files = resolve(*layers), Files(spark)
    build_graph.require_free(files, args.output)
    if args.kind == "events":
        edges = build_graph.from_events(spark, args.events, settings)
    else:
        edges = build_graph.from_items(spark, args.items, args.kind, args.feature_col, settings)
    build_graph.write_graph(files, edges, args.output)


def _evaluate(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored = open_model(spark, args.model)
    settings = resolve(stored.inherited_settings(), *layers)
    print(json.dumps(evaluate(spark, stored, args.events, args.held_out, settings), indent=2))


def _tune(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    tuned = tune(spark, Sources(args.events, args.edges), resolve(*layers))
    Path(args.output).write_text(tuned.as_toml(), encoding="utf-8")
    print(*tuned.findings, f"Use it with: train --config {args.output}", sep="\n")


_JOBS = {
    "demo": _demo,
    "train": _train,
    "score": _score,
    "report": _report,
    "build-graph": _build_graph,
    "evaluate": _evaluate,
    "tune": _tune,
}


def _needs_catalog(args: argparse.Namespace) -> bool:
    try:
        settings = resolve(*settings_layers(args))
    except SettingsError:  # It is raised again where it can be recorded.
        return False
    tables = [getattr(args, name, None) for name in ("events", "items", "held_out")]
    tables += [*getattr(args, "edges", ()), settings.events.exclude_items]
    tables.append(settings.recommend.candidates)
    return bool(settings.output.table) or any(str(each).startswith("table:") for each in tables)


def run_job(args: argparse.Namespace) -> None:
    with (
        job_session(needs_catalog=_needs_catalog(args)) as spark,
        failure_recorded(args, Files(spark).write),
    ):
        _JOBS[args.job](spark, args, settings_layers(args))
