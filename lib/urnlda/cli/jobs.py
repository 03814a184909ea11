"""Each job's flags, handed to its pipeline, and its result, printed."""

import argparse
import tempfile
from contextlib import ExitStack

from pyspark.sql import SparkSession

from urnlda.pipelines import demo
from urnlda.pipelines.reading import Sources
from urnlda.pipelines.train import Target, train
from urnlda.publish.run import Run
from urnlda.settings import SettingsLike, resolve
from urnlda.spark.session import job_session

_TOPICS_SHOWN = 50


def _print_topics(run: Run) -> None:
    topics = sorted(run.topics.collect(), key=lambda row: (-row.share, row.topic_id))
    print("\ntopic  share  top items")
    for row in topics[:_TOPICS_SHOWN]:
        label = "".join(letter if letter.isprintable() else "?" for letter in row.label)
        print(f"{row.topic_id:5} {row.share:6.1%}  {label}")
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


_JOBS = {"train": _train, "demo": _demo}


def run_job(args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    with job_session() as spark:
        _JOBS[args.job](spark, args, layers)
