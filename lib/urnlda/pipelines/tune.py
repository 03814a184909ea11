"""The `tune` job. The trials run on the driver's threads."""

from urnlda.dataflow.engine import Engine
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import Settings, resolve
from urnlda.training.sampled_log import SampledLog
from urnlda.tuning.search import TuningResult, search_settings
from urnlda.tuning.validation import Validation


def tune(engine: Engine, sources: Sources, settings: Settings) -> TuningResult:
    settings = resolve(settings, {"model.topics": settings.model.count})
    inputs = read_inputs(engine, sources, settings)
    sampled = SampledLog.of(
        inputs.corpus, inputs.graph, settings.tune.max_tokens, "tune.max_tokens"
    )
    tokens, is_held = sampled.split(settings.tune.held_out, settings.training.seed)
    return search_settings(Validation(tokens, is_held, sampled.links), settings)
