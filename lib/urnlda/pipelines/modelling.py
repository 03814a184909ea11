"""From inputs to a whole model, as `train` and `backtest` both go."""

from typing import NamedTuple

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import LocalFiles, has_scheme
from urnlda.dataflow.frames import reading
from urnlda.dataflow.progress import Stages
from urnlda.pipelines.assembly import Assembled, assemble, split_for_ranking, with_ranking
from urnlda.pipelines.earlier import Earlier
from urnlda.pipelines.fitting import Resuming, fit
from urnlda.pipelines.reading import Inputs
from urnlda.pipelines.sampling import sample_if_needed
from urnlda.pipelines.settling import Settled, settle_topics
from urnlda.pipelines.starting import begin
from urnlda.publish.manifest import Manifest
from urnlda.scoring.user_tables import require_known
from urnlda.settings import Settings
from urnlda.topics.curation import Curation, parse_curation


class Modelled(NamedTuple):
    assembled: Assembled
    settled: Settled
    account: Manifest


def read_curation(engine: Engine, settings: Settings) -> Curation:
    """A path with no scheme is on the driver's disk, as that of --config is."""
    if not (path := settings.topics.curation):
        return Curation()
    with reading(path):
        content = (engine.files(path) if has_scheme(path) else LocalFiles()).read(path)
    return parse_curation(content, path)


def make_model(
    engine: Engine,
    inputs: Inputs,
    earlier: Earlier,
    curation: Curation,
    manifest: Manifest,
    settings: Settings,
    resuming: Resuming,
    stage: Stages,
) -> Modelled:
    """`manifest` is the run's, so far."""
    require_known(inputs.candidates, inputs.catalogue)
    with stage("train", is_quiet=True):
        with stage("choose_topics"):
            sampled = sample_if_needed(inputs, settings)
            began = begin(engine.driver, inputs, sampled, earlier, curation, manifest, settings)
        origin = began.origin.run if began.origin else None
        facts = manifest["urnlda_version"], manifest["input_fingerprint"], curation.digest
        resuming = resuming._replace(facts=(*facts, origin and origin.identity))
        with stage("sweeps"):
            fitted = fit(engine, inputs, began.opening, resuming)
    with stage("write", is_quiet=True):
        with stage("assemble_model"):
            settled = settle_topics(inputs, fitted.trained, began, earlier)
            split = split_for_ranking(inputs, sampled, settings)
            built = assemble(
                inputs, fitted, settled, manifest["run_id"], settings, learns=bool(split)
            )
        with stage("learn_ranking"):
            swept = began.opening.settings
            model, ranking = with_ranking(built.model, inputs, sampled, split, swept, engine.driver)
    trace, summary = fitted.trained.fit.trace, model.summary
    account: Manifest = {
        **settled.account,
        "guided_by_run_id": origin.summary.run_id if origin and not earlier.start else None,
        "resumed_from_sweep": fitted.resumed_from_sweep,
        "ranking": ranking,
        "metrics": {
            "sweeps": fitted.trained.fit.sweeps,
            "log_likelihood": trace[-1][1],
            "log_likelihood_by_sweep": {str(sweep): value for sweep, value in trace},
            "alpha_sum": sum(summary.alpha),
            "beta": summary.beta,
            "items_from_graph": summary.items - inputs.corpus.sizes.total_items,
            **settled.account["metrics"],
        },
    }
    return Modelled(built._replace(model=model), settled, account)
