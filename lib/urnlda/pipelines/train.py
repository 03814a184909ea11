"""The `train` job."""

import logging

import numpy as np

from urnlda.dataflow.engine import Engine
from urnlda.errors import GateError
from urnlda.evaluation import coherence
from urnlda.evaluation.diagnostics import diagnose
from urnlda.evaluation.withheld import Measurer
from urnlda.model.item_blocks import BlockedModel
from urnlda.model.rankings import heads
from urnlda.model.stored import MODEL
from urnlda.model.tables import published_table
from urnlda.pipelines.attempts import Attempt, Published, Target, attempt, table_names
from urnlda.pipelines.earlier import Earlier, read_earlier
from urnlda.pipelines.fitting import Resuming, sweep_rules
from urnlda.pipelines.modelling import Modelled, make_model, read_curation
from urnlda.pipelines.reading import Inputs, Sources, read_inputs
from urnlda.publish import item_tables
from urnlda.publish.gate import findings, verdict
from urnlda.ranking.similar import similar_items
from urnlda.report.page import write_report
from urnlda.scoring.audiences import Periods
from urnlda.scoring.user_tables import Destination, write_user_tables
from urnlda.settings import Settings
from urnlda.topics.curation import Curation
from urnlda.training.checkpoints import saved_user_blocks

log = logging.getLogger(__name__)


def train(
    engine: Engine,
    sources: Sources,
    target: Target,
    settings: Settings,
    warm_start: str | None = None,
) -> Published:
    """`warm_start` is a run, an output folder or "latest"."""
    with attempt(engine, target, "train", settings) as run:
        curation = read_curation(engine, settings)
        run.record(
            {"warm_start": warm_start, "curation": curation.digest if curation.entries else None}
        )
        inputs = _read(run, sources)
        if run.must_build:
            earlier = _look_back(run, inputs, warm_start, curation)
            _pass_gate(run, earlier, None)  # on the input alone, so that a bad night fails early
            resuming = Resuming(run.staging.checkpoints, others=run.staging.other_checkpoints())
            made = make_model(
                engine, inputs, earlier, curation, run.manifest, settings, resuming, run.stage
            )
            run.record(made.account)
            _write_tables(run, inputs, made)
            _pass_gate(run, earlier, made.assembled.model)
        run.publish()
    return run.result


def _read(run: Attempt, sources: Sources) -> Inputs:
    """Users are dealt to blocks as an earlier attempt dealt them, so that its checkpoint fits."""
    settings, checkpoints = run.settings, run.staging.other_checkpoints()
    with run.stage("read", is_quiet=True):
        inputs = read_inputs(
            run.engine,
            sources,
            settings,
            run.stage,
            withhold=settings.gate.held_out,
            user_blocks=saved_user_blocks(run.folder.files, checkpoints, sweep_rules(settings)),
        )
    run.record(inputs.account)
    return inputs


def _look_back(run: Attempt, inputs: Inputs, warm_start: str | None, curation: Curation) -> Earlier:
    with run.stage("earlier_runs"):
        earlier = read_earlier(run, warm_start, inputs.corpus.catalogue)
    curation.require_issued(earlier.next_topic_id)
    if earlier.history and earlier.history[0].get("curation") and not curation.path:
        log.warning("The previous run was curated, and this one has no --curation.")
    start_id = earlier.start.run.summary.run_id if earlier.start else None
    run.record({"previous_run_id": earlier.previous_run_id, "warm_start_run_id": start_id})
    return earlier


def _pass_gate(run: Attempt, earlier: Earlier, model: BlockedModel | None) -> None:
    """The page is written here, since it tells of the verdict."""
    gate = verdict(run.manifest, earlier.history, run.settings.gate, force=run.target.force)
    run.record({"gate": gate})
    if model or gate["outcome"] == "refused":
        with run.stage("write", is_quiet=True), run.stage("page"):
            write_report(run.folder.files, run.staging.draft_path, run.manifest, model)
    if gate["outcome"] == "refused":
        run.note_timings()
        evidence = run.staging.keep_evidence(run.manifest)
        raise GateError(
            f"The gate refused this run, compared with {earlier.history[0]['run_id']}: "
            f"{findings(gate)}. See {evidence}. Fix the input and run it again, or add "
            "--force-publish."
        )
    if model and not gate["passed"]:
        log.warning("Publishing, though the gate would refuse this run: %s.", findings(gate))


def _write_tables(run: Attempt, inputs: Inputs, made: Modelled) -> None:
    """And the model, in this attempt's own folder."""
    log.info("Writing the tables.")
    (model, parts, by_users), draft = made.assembled, run.staging.draft_path
    is_allowed = model.catalogue.allowed(inputs.candidates, None)
    with run.stage("write", is_quiet=True):
        with run.stage("item_tables"):
            count = run.settings.recommend.similar
            similar = similar_items(model, by_users, is_allowed, count) if count else by_users
            item_tables.write_by_item(model, parts, similar, draft)
            item_tables.write_topic_items(model, made.settled.topics.listed, draft)
            run.staging.write_document(MODEL, model.summary.document())
        with run.stage("user_tables"):
            _pass_over_users(run, inputs, made, is_allowed)
    run.record({"tables": table_names("train", run.settings, has_times=bool(inputs.calendar))})


def _pass_over_users(run: Attempt, inputs: Inputs, made: Modelled, is_allowed: np.ndarray) -> None:
    """One pass gives the users' tables, the gate's score, coherence, audiences and trends."""
    corpus, calendar = inputs.corpus, inputs.calendar
    model, summary, settled = made.assembled.model, made.assembled.model.summary, made.settled
    to = Destination(run.staging.draft_path, run.staging.run_id, inputs.user_type)
    top = heads(settled.lists, coherence.TOP)
    measurer = corpus.pairs.runner.share(Measurer.of(corpus, summary.arrays, top))
    periods = Periods.of(calendar.span, calendar.last_day) if calendar else None
    scored = write_user_tables(
        corpus.pairs, model, is_allowed, to, periods, lambda *both: measurer.value.measure(*both)
    )
    run.manifest["metrics"]["held_out"] = scored.measures.gain()
    run.manifest["metrics"].update(scored.metrics())
    steadiness, users = settled.topics.steadiness, corpus.counts["users"]
    is_auto = run.settings.model.topics == "auto"
    measured = {
        "n_items": settled.topics.listed,
        "n_users": scored.audiences.users,
        **diagnose(summary, settled.lists, steadiness, scored.measures, users, are_chosen=is_auto),
    }
    tables = {
        "topics": item_tables.topics_table(model, settled.lists, measured),
        "topic_lineage": item_tables.lineage_table(settled.links, to.run_id),
    }
    if periods:
        run.record({"trend_period": periods.unit})
        trends = scored.audiences.trend_columns(periods, np.array(summary.topic_ids, np.int32))
        tables["topic_trends"] = published_table("topic_trends", to.run_id, trends)
    item_tables.write_small_tables(run.engine.driver, to.folder, **tables)
