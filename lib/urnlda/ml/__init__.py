"""`pyspark.ml` stages that stand in for MLlib's `LDA` and `LDAModel`."""

from urnlda.ml.estimator import LDA, LDAEvaluator
from urnlda.ml.lda_model import LDAModel

__all__ = ["LDA", "LDAEvaluator", "LDAModel"]
