"""The jobs, for a caller who has a Spark session."""

import os
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

from urnlda.errors import InputError, SettingsError
from urnlda.pipelines import train as pipeline
from urnlda.pipelines.reading import Sources
from urnlda.publish.run import Run
from urnlda.settings import SettingsLike, resolve
from urnlda.spark.session import require_rdds


def train(
    events: DataFrame,
    edges: DataFrame | Sequence[DataFrame] | None = None,
    items: DataFrame | None = None,
    *,
    output: str | os.PathLike[str],
    settings: SettingsLike = None,
    run_id: str | None = None,
    warm_start: str | os.PathLike[str] | None = None,
) -> Run:
    """Train on `events`, and publish a run under `output`, as the `train` command does.

    `settings` is a mapping like `{"model": {"topics": 50}}` or `{"model.topics": 50}`, or the path
    of a TOML file. The events' own session is used, and is neither stopped nor reconfigured.
    """
    require_rdds(events)
    if not isinstance(events, DataFrame):
        raise InputError(f"The events are a {type(events).__name__}. Give a Spark DataFrame.")
    if warm_start is not None:
        raise SettingsError("This version cannot start from an earlier run. Leave out warm_start.")
    graphs: list[Any] = list(edges) if isinstance(edges, list | tuple) else [edges]
    target = pipeline.Target(os.fspath(output), run_id)
    return pipeline.train(
        events.sparkSession,
        Sources(events, [each for each in graphs if each is not None], items),
        target,
        resolve(settings),
    )
