"""The estimator, and an evaluator of its models."""

import math
from typing import Any, Self

import numpy as np
from pyspark.ml import Estimator
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.dataflow.engine import Engine
from urnlda.engines.remote import is_connect
from urnlda.errors import InputError, PlatformError, SettingsError
from urnlda.kernels.fold_in import Histories
from urnlda.ml.lda_model import LDAModel, TermTopics, log_chances, mean_and_total, transformer_of
from urnlda.ml.params import LDAParams
from urnlda.ml.vectors import as_events, entries
from urnlda.model.item_blocks import join_model_rows
from urnlda.pipelines.job_engine import checkpoint_folder, job_engine
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import Settings
from urnlda.training.cold_start import cold_start, cold_sweeps
from urnlda.training.resumable import CheckpointFolders, sweep_resumably
from urnlda.training.sampled_log import Samples
from urnlda.training.sweep_settings import SweepSettings
from urnlda.values.item_lists import take_rows
from urnlda.values.pair_sums import MAX_WEIGHT

_ONE_IN = 5


class LDA(Estimator[LDAModel], LDAParams, DefaultParamsReadable["LDA"], DefaultParamsWritable):
    """An estimator with the keywords of MLlib's `LDA`, and `edges`, `settings` and `workDir`."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if not self.hasParam(name)]:
            known = ", ".join(param.name for param in self.params)
            raise SettingsError(f"LDA has no parameter '{unknown[0]}'. It has: {known}.")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> LDAModel:
        settings = self.as_settings()
        if is_connect(dataset.sparkSession):
            raise PlatformError(
                "urnlda.ml needs classic Spark, and this is a Connect session. Use urnlda.train."
            )
        with job_engine([dataset], settings, owns_session=False) as engine:
            home = self.given("workDir") or dataset.sparkSession.sparkContext.getCheckpointDir()
            # Each node has a temporary folder of its own, so only the driver may use that one.
            by_driver = not (home or engine.machines().is_one_machine)
            with checkpoint_folder(engine, home, "urnlda") as work:
                topics = self._topics(engine, dataset, settings, CheckpointFolders(work, by_driver))
        return self._copyValues(LDAModel(topics)._resetUid(self.uid))

    def _topics(
        self, engine: Engine, dataset: DataFrame, settings: Settings, resuming: CheckpointFolders
    ) -> TermTopics:
        size = _checked_size(dataset, self.getFeaturesCol())
        graphs = [self.given("edges")] if self.given("edges") else []
        inputs = read_inputs(
            engine, Sources(as_events(dataset, self.getFeaturesCol()), graphs), settings
        )
        corpus, graph, training = inputs.corpus, inputs.graph, settings.training
        sweeps = SweepSettings.of(settings)._replace(
            sweeps=cold_sweeps(training, corpus.sizes.total_tokens)
        )
        initial = cold_start(
            engine.driver,
            corpus,
            Samples(corpus, graph, training.sample_tokens),
            sweeps,
            training,
        )
        items, topics, *_ = sweep_resumably(engine, corpus, graph, initial, settings, resuming)
        terms = inputs.corpus.catalogue.ids().to_numpy().astype(np.int64)
        rows, order = join_model_rows(items.blocks.collect()).topics, np.argsort(terms)
        return TermTopics(terms[order], take_rows(rows, order), topics.arrays, size)


def _checked_size(dataset: DataFrame, name: str) -> int:
    """Check the vectors, and return the size of the longest."""
    rows = dataset.select(entries(dataset, name).alias("row"))
    # NaN sorts above infinity, so the largest count shows both.
    size, least, most = rows.agg(
        F.max("row.size"), F.min(F.array_min("row.values")), F.max(F.array_max("row.values"))
    ).collect()[0]
    if most is not None and not (least >= 0 and most < MAX_WEIGHT):
        raise InputError(
            f"Counts must be finite and not negative. These are from {least} to {most}."
        )
    if not most:
        raise InputError("The features have no usable rows: no count is above zero.")
    return int(size)


def _completions(topics: TermTopics, users: Histories) -> list[np.ndarray]:
    """Hold out every fifth of a row's terms, from an offset that the row's own terms fix."""
    user = np.repeat(np.arange(len(users.starts) - 1), np.diff(users.starts))
    offsets = np.bincount(user, users.rows, len(users.starts) - 1).astype(np.int64)
    is_held = (np.arange(len(user)) - users.starts[user] + offsets[user]) % _ONE_IN == 0
    known, held = (
        Histories(
            np.searchsorted(user[some], np.arange(len(users.starts))),
            users.rows[some],
            users.amounts[some],
        )
        for some in (~is_held, is_held)
    )
    return log_chances(topics, known, held)


class LDAEvaluator(Evaluator, DefaultParamsReadable["LDAEvaluator"], DefaultParamsWritable):
    """The perplexity of a fifth of each row's terms, given the rest. Lower is better.

    It takes what `LDAModel.transform` returned in this process, while that model is alive.
    """

    def _evaluate(self, dataset: DataFrame) -> float:
        return math.exp(-mean_and_total(transformer_of(dataset), dataset, _completions)[0])

    def isLargerBetter(self) -> bool:
        return False
