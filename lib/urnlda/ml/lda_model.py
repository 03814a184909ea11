"""The fitted model. Like MLlib's local one it lives in the driver, but it is sparse."""

import uuid
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import Broadcast
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from urnlda.contracts import MAX_DENSE_CELLS
from urnlda.dataflow.parquet import parquet_reader, parquet_writer
from urnlda.engines.rdds import Executors
from urnlda.errors import InputError, ModelError
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import Histories, ItemRows, TopicArrays, profiles
from urnlda.kernels.held_out import held_out_chances
from urnlda.ml.params import LDAParams
from urnlda.ml.vectors import as_histories, entries
from urnlda.model.top_lists import ListedCells, top_lists
from urnlda.stored.documents import damaged, document_bytes, read_document
from urnlda.values.item_lists import as_lists, rows_from_lists

_MODEL_KEY, _FEATURES_KEY = "urnlda_model", "urnlda_features"
_DOCUMENT, _ITEMS = "model.json", "items.parquet"

_alive: "weakref.WeakValueDictionary[str, LDAModel]" = weakref.WeakValueDictionary()


class TermTopics(NamedTuple):
    terms: Int64Array  # (rows,) the feature index of each row, rising
    rows: ItemRows
    arrays: TopicArrays
    size: int  # of a feature vector

    def histories(self, sizes: pd.Series, indices: pd.Series, values: pd.Series) -> Histories:
        if len(wrong := sizes[sizes.notna() & (sizes != self.size)]):
            raise InputError(
                f"A vector has {int(wrong.iloc[0])} entries, and the model's have {self.size}. "
                "Make the features with the vocabulary that the model was fitted on."
            )
        row_of = np.full(self.size, -1)
        row_of[self.terms] = np.arange(len(self.terms))
        lists = pa.array(indices, pa.list_(pa.int32())), pa.array(values, pa.list_(pa.float64()))
        return as_histories(*lists, row_of)


RowWork = Callable[[TermTopics, Histories], list[np.ndarray]]


def _distributions(topics: TermTopics, users: Histories) -> list[np.ndarray]:
    """Return each row's topic weights. As in MLlib, a row with no known term gets zeros."""
    weights = profiles(users, topics.rows, topics.arrays, 1e18)
    return list(weights * (np.diff(users.starts) > 0)[:, None])


def log_chances(
    topics: TermTopics, known: Histories, held: Histories | None = None
) -> list[np.ndarray]:
    """Return each user's log-likelihood and tokens of `held`, or else `known`, given `known`."""
    held = held or known
    chances = held_out_chances(known, held, topics.rows, topics.arrays, 1e18)
    user = np.repeat(np.arange(len(held.starts) - 1), np.diff(held.starts))
    terms = np.log(chances) * held.amounts, held.amounts
    return list(np.column_stack([np.bincount(user, each, len(held.starts) - 1) for each in terms]))


def mean_and_total(model: "LDAModel", dataset: DataFrame, work: RowWork) -> tuple[float, float]:
    """Return the log-likelihood of a token and of all, where `work` gives `log_chances`."""
    sums = dataset.select(model._for_each_row(dataset, work).alias("sums"))
    total, tokens = sums.agg(*(F.sum(F.col("sums")[at]) for at in (0, 1))).collect()[0]
    if not tokens:
        raise InputError("No row has enough terms that the model knows. Check featuresCol.")
    return total / tokens, total


def transformer_of(dataset: DataFrame) -> "LDAModel":
    """Return the model that added the last column of topic weights, going by its metadata."""
    for field in reversed(dataset.schema.fields):
        if model := _alive.get(field.metadata.get(_MODEL_KEY, "")):
            return model.copy({model.featuresCol: field.metadata[_FEATURES_KEY]})
    raise InputError(
        "No column comes from an LDAModel that is still alive. Keep the model in a "
        "variable, and evaluate what its transform returns."
    )


class LDAModel(Model, LDAParams, MLReadable["LDAModel"], MLWritable):
    def __init__(self, topics: TermTopics) -> None:
        super().__init__()
        self._topics = topics
        self._shared: Broadcast[TermTopics] | None = None
        # `transform` with parameters works on a passing copy, which shares all of this.
        self._original, self._key = self, uuid.uuid4().hex
        _alive[self._key] = self

    def _for_each_row(self, dataset: DataFrame, work: RowWork) -> Column:
        """Return an array of doubles for each row."""
        original, context = self._original, dataset.sparkSession.sparkContext
        shared = original._shared = original._shared or context.broadcast(self._topics)

        @pandas_udf("array<double>")  # type: ignore[call-overload]
        def apply(sizes: pd.Series, indices: pd.Series, values: pd.Series) -> pd.Series:
            return pd.Series(work(shared.value, shared.value.histories(sizes, indices, values)))

        row = entries(dataset, self.getFeaturesCol())
        return apply(row["size"], row["indices"], row["values"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name = self.given("topicDistributionCol")
        if name in dataset.columns:
            raise InputError(f"The DataFrame already has '{name}'. Set topicDistributionCol.")
        origin: dict[str, Any] = {_MODEL_KEY: self._key, _FEATURES_KEY: self.getFeaturesCol()}
        origin["ml_attr"] = {"num_attrs": len(self._topics.arrays.alpha)}
        weights = array_to_vector(self._for_each_row(dataset, _distributions))
        return dataset.select("*", weights.alias(name, metadata=origin))

    def logLikelihood(self, dataset: DataFrame) -> float:
        """Return the log-likelihood of the known terms, given each row's own topic weights."""
        return mean_and_total(self, dataset, log_chances)[1]

    def logPerplexity(self, dataset: DataFrame) -> float:
        return -mean_and_total(self, dataset, log_chances)[0]

    def describeTopics(self, maxTermsPerTopic: int = 10) -> DataFrame:
        """Return each topic's top terms, in the columns topic, termIndices and termWeights."""
        terms, rows, arrays, _ = self._topics
        lists = top_lists(ListedCells.of(rows, terms), arrays, maxTermsPerTopic)
        columns = (
            np.split(each, lists.starts[1:-1]) for each in (lists.items, lists.probabilities)
        )
        described = [
            (topic, indices.tolist(), weights.tolist())
            for topic, (indices, weights) in enumerate(zip(*columns, strict=True))
        ]
        schema = "topic int, termIndices array<int>, termWeights array<double>"
        spark = SparkSession.active()
        sent: Any = Executors(spark).blocks([described]).flat_map(iter)  # It may be large.
        return spark.createDataFrame(sent.records, schema)

    def topicsMatrix(self) -> DenseMatrix:
        """Return the topics as a (vocabSize, k) matrix, with columns that sum to 1."""
        terms, rows, arrays, size = self._topics
        if size * len(arrays.alpha) > MAX_DENSE_CELLS:
            raise ModelError(f"The matrix has over {MAX_DENSE_CELLS:,} cells. Use describeTopics.")
        matrix = np.zeros((size, len(arrays.alpha)))
        matrix[terms] = arrays.floor
        listed = (rows.counts.astype(np.float64) + arrays.beta) * arrays.scale[rows.topics]
        matrix[np.repeat(terms, np.diff(rows.starts)), rows.topics] = listed
        return DenseMatrix(*matrix.shape, matrix.ravel(order="F"))

    def vocabSize(self) -> int:
        return self._topics.size

    def isDistributed(self) -> bool:
        return False

    def estimatedDocConcentration(self) -> DenseVector:
        return DenseVector(self._topics.arrays.alpha)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> "MLReader[LDAModel]":
        return _Reader()


class _Writer(MLWriter):
    def __init__(self, model: LDAModel) -> None:
        super().__init__()
        self._model = model

    def saveImpl(self, path: str) -> None:
        DefaultParamsWriter.saveMetadata(self._model, path, self.sc)
        terms, rows, arrays, size = self._model._topics
        table = pa.table([terms, *as_lists(rows)], ["item_id", "topics", "counts"])
        files = Executors(self.sparkSession).files(path)
        with files.create(f"{path}/{_ITEMS}") as sink, parquet_writer(sink, table.schema) as writer:
            writer.write_table(table)
        numbers = {name: np.array(each).tolist() for name, each in arrays._asdict().items()}
        files.write(f"{path}/{_DOCUMENT}", document_bytes({"size": size, **numbers}))


class _Reader(MLReader[LDAModel]):
    def load(self, path: str) -> LDAModel:
        files = Executors(self.sparkSession).files(path)
        document: Any = read_document(files.read, f"{path}/{_DOCUMENT}")
        content = files.read(f"{path}/{_ITEMS}") or b""
        try:
            table = (
                parquet_reader(pa.BufferReader(content)).read(use_threads=False).sort_by("item_id")
            )
            terms = table["item_id"].to_numpy().astype(np.int64)
            rows = rows_from_lists(ItemRows, table["topics"], table["counts"])
            lists = (np.array(document[name]) for name in ("alpha", "scale", "floor"))
            arrays = TopicArrays._make((*lists, document["beta"]))
            topics = TermTopics(terms, rows, arrays, document["size"])
        except (pa.ArrowException, OSError, KeyError, TypeError):
            raise damaged(path, "it is not a whole LDAModel") from None
        metadata = DefaultParamsReader.loadMetadata(path, self.sc)
        model = LDAModel(topics)._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model
