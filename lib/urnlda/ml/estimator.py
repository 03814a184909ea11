"""The estimator."""

import uuid
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.errors import SettingsError
from urnlda.ml.model import LDAModel, Topics
from urnlda.ml.params import LDAParams
from urnlda.ml.vectors import as_events
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.spark.bridge import collect_table
from urnlda.spark.files import Files
from urnlda.spark.scratch import Scratch
from urnlda.spark.session import require_rdds
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.plan import make_plan
from urnlda.training.trainer import fit_model


class LDA(Estimator[LDAModel], LDAParams, DefaultParamsReadable["LDA"], DefaultParamsWritable):
    """Takes the keywords of MLlib's `LDA`, and `edges`, `settings` and `workDir`."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if not self.hasParam(name)]:
            known = ", ".join(param.name for param in self.params)
            raise SettingsError(f"LDA has no parameter '{unknown[0]}'. It has: {known}.")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> LDAModel:
        require_rdds(dataset)
        spark = dataset.sparkSession
        files, home = Files(spark), self.given("workDir") or spark.sparkContext.getCheckpointDir()
        work = files.absolute(f"{home or '/tmp'}/urnlda-{uuid.uuid4().hex}")
        try:
            return self._copyValues(LDAModel(self._topics(dataset, work))._resetUid(self.uid))
        finally:
            files.delete(work)

    def _topics(self, dataset: DataFrame, work: str) -> Topics:
        spark, settings, scratch = (
            dataset.sparkSession,
            self.as_settings(),
            Scratch(f"{work}/tables"),
        )
        events = scratch.keep(as_events(dataset, self.getFeaturesCol()))
        graphs = [self.given("edges")] if self.given("edges") else []
        inputs = read_inputs(spark, Sources(events, graphs, are_counts=True), settings, scratch)
        corpus, graph = inputs.corpus, inputs.graph
        cores, edges = spark.sparkContext.defaultParallelism, graph.observed_rows if graph else 0
        plan = make_plan(settings, corpus.sizes, cores, edges)
        checkpoints = Checkpoints(spark, f"{work}/checkpoints", plan)
        trained = fit_model(corpus, graph, settings, checkpoints, scratch)
        rows = corpus.catalogue.join(trained.rows, "item").select("item_id", "topics", "counts")
        size = events.agg(F.max("size")).collect()[0][0]
        return Topics.of(collect_table(rows), trained.topics.arrays, size)
