"""`pyspark.ml` stages that stand in for MLlib's `LDA` and `LDAModel`."""

from urnlda.ml.estimator import LDA
from urnlda.ml.evaluator import LDAEvaluator
from urnlda.ml.model import LDAModel

__all__ = ["LDA", "LDAEvaluator", "LDAModel"]
