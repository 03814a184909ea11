"""Each job's flags, handed to its pipeline, and its result, printed."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import SparkSession

from urnlda.pipelines import demo
from urnlda.pipelines.evaluate import evaluate
from urnlda.pipelines.reading import Sources
from urnlda.pipelines.stored import open_model
from urnlda.pipelines.train import Target, train
from urnlda.pipelines.tune import tune
from urnlda.publish.run import Run
from urnlda.settings import SettingsLike, resolve
from urnlda.spark.files import Files
from urnlda.spark.session import job_session

_TOPICS_SHOWN = 50


def _print_topics(run: Run) -> None:
    topics = sorted(run.topics.collect(), key=lambda row: (-row.share, row.topic_id))
    print("\ntopic  share  top items")
    for row in topics[:_TOPICS_SHOWN]:
        label = "".join(letter if letter.isprintable() else "?" for letter in row.label)
        flag = f"  [{row.flag}]" if row.flag else ""
        print(f"{row.topic_id:5} {row.share:6.1%}  {label}{flag}")
    if len(topics) > _TOPICS_SHOWN:
        print(f"and {len(topics) - _TOPICS_SHOWN:,} smaller topics, in {run.path}/topics")


def _train(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    sources, target = (
        Sources(args.events, args.edges, args.items),
        Target(args.output, args.run_id, args.replace),
    )
    _print_topics(train(spark, sources, target, resolve(*layers)))


def _demo(spark: SparkSession, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    with ExitStack() as cleanup:
        folder = args.output or cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="urnlda-demo-")
        )
        target = Target(folder, args.run_id, args.replace)
        _print_topics(train(spark, demo.shop(spark), target, resolve(demo.SETTINGS, *layers)))
    if not args.output:
        print("\nThat run was temporary. Add --output DIR to keep its tables.")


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
    "build-graph": _build_graph,
    "evaluate": _evaluate,
    "tune": _tune,
}


def run_job(args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    with job_session() as spark:
        _JOBS[args.job](spark, args, layers)
