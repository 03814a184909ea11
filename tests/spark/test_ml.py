import numpy as np
import pytest
from chispa import assert_df_equality
from chispa.schema_comparer import assert_schema_equality
from pyspark.ml import Pipeline, PipelineModel, clustering
from pyspark.ml.feature import CountVectorizerModel
from pyspark.ml.linalg import SparseVector
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from helpers import ROOT, planted
from urnlda import InputError, SettingsError
from urnlda.ml import LDA, LDAEvaluator, LDAModel

QUICK = {"maxIter": 60, "docConcentration": [0.2], "settings": {"training.engine": "local"}}


@pytest.fixture(scope="module")
def baskets(spark):
    log = planted()
    rows = [([str(item) for item in log.items[log.users == user]],) for user in range(300)]
    return spark.createDataFrame(rows, "words array<string>").coalesce(1).localCheckpoint()


@pytest.fixture(scope="module")
def fitted(baskets):
    words = [str(item) for item in range(100)]  # A fitted one orders ties by Spark's version.
    stages = [CountVectorizerModel.from_vocabulary(words, "words", "counts"), LDA(k=4, **QUICK)]
    stages[1].setFeaturesCol("counts")
    return Pipeline(stages=stages).fit(baskets)


def test_a_pipeline_finds_the_planted_topics_and_is_the_same_once_loaded(fitted, baskets, tmp_path):
    words, model = np.array(fitted.stages[0].vocabulary, int), fitted.stages[1]
    aisles = [set(words[row.termIndices] // 25) for row in model.describeTopics(5).collect()]
    assert sorted(map(tuple, aisles)) == [(0,), (1,), (2,), (3,)]
    np.testing.assert_allclose(model.topicsMatrix().toArray().sum(axis=0), 1, rtol=1e-6)
    fitted.write().save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))
    both = loaded.transform(baskets), fitted.transform(baskets)
    assert_df_equality(*both, ignore_metadata=True)  # It has a key for each model in memory.
    for row in fitted.transform(baskets).collect():
        assert aisles[row.topicDistribution.toArray().argmax()] <= {int(w) // 25 for w in row.words}


def test_the_outputs_have_the_shapes_of_mllibs(fitted, baskets):
    counts, ours = fitted.stages[0].transform(baskets), fitted.stages[1]
    theirs = clustering.LDA(k=4, maxIter=1, featuresCol="counts").fit(counts)
    loosely = {"ignore_nullable": True, "ignore_metadata": True}
    assert_schema_equality(ours.describeTopics().schema, theirs.describeTopics().schema, **loosely)
    assert_schema_equality(
        ours.transform(counts).schema, theirs.transform(counts).schema, **loosely
    )
    sizes = (each.transform(counts).schema["topicDistribution"].metadata for each in (ours, theirs))
    assert [each["ml_attr"] for each in sizes] == [{"num_attrs": 4}] * 2
    assert ours.vocabSize() == theirs.vocabSize()
    assert 0 < ours.logPerplexity(counts) < theirs.logPerplexity(counts)
    assert {param.name for param in clustering.LDA().params} <= {p.name for p in LDA().params}


def test_cross_validation_picks_the_planted_number_of_topics(fitted, baskets, tmp_path):
    lda = LDA(featuresCol="counts", **QUICK)
    grid = ParamGridBuilder().addGrid(lda.k, [1, 4]).build()
    CrossValidator(
        estimator=lda, estimatorParamMaps=grid, evaluator=LDAEvaluator(), numFolds=2
    ).save(str(tmp_path / "cv"))
    chosen = CrossValidator.load(str(tmp_path / "cv")).fit(fitted.stages[0].transform(baskets))
    assert chosen.bestModel.getK() == 4
    assert chosen.avgMetrics[1] < 0.9 * chosen.avgMetrics[0]


def test_every_getter_that_has_a_default_in_mllib_has_one(spark):
    theirs = clustering.LDA()
    for param in filter(theirs.hasDefault, theirs.params):
        value = getattr(LDA(), f"get{param.name[0].upper()}{param.name[1:]}")()
        assert type(value) is type(theirs.getOrDefault(param)), param.name


def test_a_wrong_parameter_is_refused():
    with pytest.raises(SettingsError, match="no parameter 'topics'"):
        LDA(topics=3)


@pytest.mark.parametrize(
    ("counts", "message"),
    [([1.0, -2.0], "not negative"), ([1.0, np.nan], "finite"), ([0.0, 0.0], "above zero")],
)
def test_counts_that_cannot_be_used_are_refused(spark, counts, message):
    with pytest.raises(InputError, match=message):
        LDA(**QUICK).fit(spark.createDataFrame([(counts,)], "features array<double>"))


def test_settings_win_over_defaults_and_parameters_over_settings():
    settings = {"model.topics": 50, "training.sweeps": 1000, "training.seed": 7}
    for params, expected in (({}, (50, 1000, 7)), ({"k": 3, "maxIter": 9, "seed": 0}, (3, 9, 0))):
        chosen = LDA(settings=settings, **params).as_settings()
        assert LDA(settings=settings, **params).getK() == expected[0]
        assert (chosen.model.topics, chosen.training.sweeps, chosen.training.seed) == expected


@pytest.mark.parametrize("size", [99, 101])
def test_a_vector_of_another_length_is_refused(spark, fitted, size):
    wrong = spark.createDataFrame([(SparseVector(size, {0: 1.0}),)], ["counts"])
    with pytest.raises(Exception, match=f"A vector has {size} entries, and the model's have 100"):
        fitted.stages[1].transform(wrong).collect()


def test_a_model_stored_in_format_1_loads(spark):
    matrix = LDAModel.load(str(ROOT / "tests/format-1/ml")).topicsMatrix().toArray()
    np.testing.assert_allclose(np.sort(matrix.max(axis=0)), [0.5, 1], atol=0.02)
