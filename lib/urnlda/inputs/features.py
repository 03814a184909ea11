"""A catalogue's column as text, tags or a vector."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from urnlda.errors import InputError


def _texts(items: DataFrame, separators: str) -> Column:
    """The column `feature` as a list: as it is, or split where it is one string."""
    if isinstance(items.schema["feature"].dataType, T.ArrayType):
        return F.col("feature").cast("array<string>")
    bare = F.regexp_replace(F.col("feature").cast("string"), r"^\s*[\[{]?\s*|\s*[\]}]?\s*$", "")
    return F.split(bare, separators)


def with_feature(items: DataFrame, kind: str, column: str) -> DataFrame:
    """Make `feature` a string, a list of tags or a list of floats; null where it has no content."""
    given = items.schema["feature"].dataType
    if type(given).__name__ == "VectorUDT" and kind == "embedding":
        from pyspark.ml.functions import vector_to_array

        values = F.when(F.col("feature").isNotNull(), vector_to_array(F.col("feature")))
        return with_feature(items.withColumn("feature", values), kind, column)
    inner = given.elementType if isinstance(given, T.ArrayType) else given
    if not isinstance(inner, T.AtomicType):
        raise InputError(
            f"The column '{column}' is of type {given.simpleString()}, which is no {kind}. "
            "Give --feature-col a column of strings or of lists."
        )
    values = F.col("feature")
    if kind == "text":
        text = F.concat_ws(" ", values.cast("string" if inner is given else "array<string>"))
        return items.withColumn("feature", F.when(F.trim(text) != "", text))
    if kind == "tags":
        padding = r"""^[\s'"]+|[\s'"]+$"""
        plain = F.transform(
            _texts(items, "[|;,]"), lambda tag: F.lower(F.regexp_replace(tag, padding, ""))
        )
        tags = items.withColumn("feature", F.array_sort(F.filter(plain, lambda tag: tag != "")))
        return tags.withColumn("feature", F.when(F.size(values) > 0, values))
    if inner is given or not isinstance(inner, T.NumericType):
        items = items.withColumn("feature", _texts(items, r"[\s,;|]+"))
    vectors = items.withColumn("feature", F.expr("try_cast(feature AS array<float>)"))
    # NaN sorts above infinity, so the largest value shows both.
    low, high = F.array_min(values), F.array_max(values)
    is_whole = F.array_contains(values, F.lit(float("nan")).cast("float")).isNotNull()  # no null
    is_finite = is_whole & (low > float("-inf")) & (high < float("inf"))
    return vectors.withColumn("feature", F.when(is_finite & ((low != 0) | (high != 0)), values))
