"""The jobs, for a caller who has a Spark session."""

import os
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from urnlda.errors import InputError
from urnlda.pipelines import score as scoring
from urnlda.pipelines import train as training
from urnlda.pipelines.publishing import Target
from urnlda.pipelines.reading import Sources
from urnlda.pipelines.stored import open_model
from urnlda.publish.run import Run
from urnlda.settings import SettingsLike, resolve
from urnlda.spark.session import require_rdds

Path = str | os.PathLike[str]


def _session_of(events: DataFrame) -> SparkSession:
    require_rdds(events)
    if not isinstance(events, DataFrame):
        raise InputError(f"The events are a {type(events).__name__}. Give a Spark DataFrame.")
    return events.sparkSession


def train(
    events: DataFrame,
    edges: DataFrame | Sequence[DataFrame] | None = None,
    items: DataFrame | None = None,
    *,
    output: Path,
    settings: SettingsLike = None,
    run_id: str | None = None,
    warm_start: Path | None = None,
    replace: bool = False,
    force_publish: bool = False,
) -> Run:
    """Train on `events`, and publish a run under `output`, as the `train` command does.

    `settings` is a mapping like `{"model": {"topics": 50}}` or `{"model.topics": 50}`, or the path
    of a TOML file. `warm_start` is a run or "latest". The events' own session is used, and is
    neither stopped nor reconfigured.
    """
    graphs: list[Any] = list(edges) if isinstance(edges, list | tuple) else [edges]
    return training.train(
        _session_of(events),
        Sources(events, [each for each in graphs if each is not None], items),
        Target(os.fspath(output), run_id, replace, force_publish),
        resolve(settings),
        None if warm_start is None else os.fspath(warm_start),
    )


def score(
    events: DataFrame,
    model: Path,
    *,
    output: Path,
    settings: SettingsLike = None,
    run_id: str | None = None,
    replace: bool = False,
) -> Run:
    """Publish profiles and recommendations for the users of `events`, as the `score` command does.

    `model` is a run of `train`, its folder, or an output folder for its latest run.
    """
    if isinstance(model, DataFrame):
        raise InputError("The model is a DataFrame. Call score(events, model, output=...).")
    spark = _session_of(events)
    stored = open_model(spark, os.fspath(model))
    target = Target(os.fspath(output), run_id, replace)
    return scoring.score(
        spark, stored, events, target, resolve(stored.inherited_settings(), settings)
    )
