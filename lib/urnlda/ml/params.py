"""The parameters that the estimator and its model share. Their names are MLlib's."""

from typing import Any

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasCheckpointInterval, HasFeaturesCol, HasMaxIter, HasSeed

from urnlda.errors import SettingsError
from urnlda.settings import USUAL_CHECKPOINT_EVERY, Settings, resolve

_SETTINGS = {
    "k": "model.topics",
    "maxIter": "training.sweeps",
    "seed": "training.seed",
    "checkpointInterval": "training.checkpoint_every",
    "optimizeDocConcentration": "model.learn_alpha",
}


def _param(name: str, doc: str, converter: Any = TypeConverters.toString) -> "Param[Any]":
    return Param(Params._dummy(), name, doc, converter)


class LDAParams(HasFeaturesCol, HasMaxIter, HasSeed, HasCheckpointInterval):
    k = _param("k", "The number of topics.", TypeConverters.toInt)
    docConcentration = _param(
        "docConcentration", "Alpha: one value, or k equal ones.", TypeConverters.toListFloat
    )
    topicConcentration = _param("topicConcentration", "Beta.", TypeConverters.toFloat)
    optimizeDocConcentration = _param(
        "optimizeDocConcentration", "Learn an alpha for each topic.", TypeConverters.toBoolean
    )
    optimizer = _param("optimizer", "Only tells how to read the priors: 'em' adds 1 to both.")
    topicDistributionCol = _param("topicDistributionCol", "The output column of topic weights.")
    edges = _param("edges", "A path or table:NAME of src, dst [, weight], as feature indices.")
    settings = _param("settings", "More settings, by their dotted names.", dict)
    workDir = _param("workDir", "A folder that all executors can write to, for checkpoints.")
    # These steer MLlib's own optimisers. They are taken, so that its callers need no change.
    learningOffset = _param("learningOffset", "Not used.", TypeConverters.toFloat)
    learningDecay = _param("learningDecay", "Not used.", TypeConverters.toFloat)
    subsamplingRate = _param("subsamplingRate", "Not used.", TypeConverters.toFloat)
    keepLastCheckpoint = _param("keepLastCheckpoint", "Not used.", TypeConverters.toBoolean)

    def __init__(self) -> None:
        super().__init__()
        training = Settings().training
        self._setDefault(
            k=10,
            maxIter=training.sweeps_when_cold,
            seed=training.seed,
            optimizer="online",
            topicDistributionCol="topicDistribution",
            checkpointInterval=USUAL_CHECKPOINT_EVERY,
            optimizeDocConcentration=False,
            learningOffset=1024.0,
            learningDecay=0.51,
            subsamplingRate=0.05,
            keepLastCheckpoint=True,
        )

    def getOrDefault(self, param: Any) -> Any:
        """Return a parameter's value. If it is not set, what `settings` say of it holds."""
        setting = _SETTINGS.get(self._resolveParam(param).name)
        if not setting or self.isSet(param):
            return super().getOrDefault(param)
        section, key = setting.split(".")
        given = resolve(self.given("settings")).model_dump(exclude_unset=True, exclude_none=True)
        return given.get(section, {}).get(key, super().getOrDefault(param))

    def __getattr__(self, name: str) -> Any:
        """Provide `getK`, `setK` and so on, for every parameter."""
        verb, param = name[:3], name[3:4].lower() + name[4:]
        if verb in ("get", "set") and isinstance(getattr(type(self), param, None), Param):
            if verb == "get":
                return lambda: self.getOrDefault(param)
            return lambda value: self._set(**{param: value})
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def given(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def as_settings(self) -> Settings:
        asked = {name: self.given(name) if self.isSet(name) else None for name in _SETTINGS}
        # A feature's index is no one's words, so none is dropped or taken for a placeholder.
        as_vectors = {"events.repeats": "count", "events.min_users_per_item": 1}
        base = resolve(
            as_vectors,
            {"events.trust_ids": True, "events.weight_col": "weight"},
            self.given("settings"),
        )
        topics, alphas = self.getK(), self.given("docConcentration")
        if topics == "auto" or base.topics.curation:
            raise SettingsError("LDA has k topics, with no `auto` or curation. Use urnlda.train.")
        shift = 1 if self.given("optimizer").lower() == "em" else 0
        if alphas and (len(set(alphas)) > 1 or len(alphas) not in (1, topics)):
            raise SettingsError(
                f"docConcentration cannot be {alphas}: give one value. For an alpha for each "
                "topic, set optimizeDocConcentration."
            )
        beta, interval = self.given("topicConcentration"), asked["checkpointInterval"]
        values = {
            "model.topics": topics,
            "model.alpha_sum": (alphas[0] - shift) * topics if alphas else None,
            "model.beta": None if beta is None else beta - shift,
            "model.learn_alpha": asked["optimizeDocConcentration"],
            "training.sweeps": asked["maxIter"],
            "training.seed": asked["seed"] and asked["seed"] % 2**63,
            "training.checkpoint_every": min(interval, 100) if interval and interval > 0 else None,
        }
        own = {name: value for name, value in values.items() if value is not None}
        return resolve(base, own)
