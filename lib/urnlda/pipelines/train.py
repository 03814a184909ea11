"""The `train` job."""

import logging
from collections.abc import Collection

import pyarrow as pa

from urnlda.accounts import manifest_parts
from urnlda.dataflow.engine import Engine
from urnlda.errors import GateError
from urnlda.evaluation.withheld import Measurer
from urnlda.gate.comparison import Night
from urnlda.gate.crowds import warn_of_crowd
from urnlda.gate.earlier_content import EarlierContent
from urnlda.gate.input_figures import figures_of, sample_input
from urnlda.gate.run_figures import ModelFigures, RunFigures
from urnlda.gate.verdict import Gate, findings
from urnlda.notices import warn
from urnlda.pipelines.modelling import ModelAndSteps, make_model
from urnlda.pipelines.reading import Inputs, Sources, read_inputs
from urnlda.publishing.attempt import Attempt, PublishedRun, Target, attempt
from urnlda.publishing.history import (
    LATEST_RUN,
    History,
    earlier_liked_from,
    keep_for_later_gates,
    read_history,
)
from urnlda.publishing.lapses import require_inputs, turned_off
from urnlda.recommend.rule_lapses import without_lapses
from urnlda.recommend.similar import find_similar
from urnlda.report.page import write_report
from urnlda.settings import Settings
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.documents import MODEL, MODEL_LEVELS
from urnlda.stored.manifest import Outcome
from urnlda.tables.item_tables import write_item_tables
from urnlda.tables.topic_items import write_topic_items
from urnlda.tables.topic_tables import MeasuredTopics, write_topic_tables
from urnlda.tables.user_pass import Destination, UserTotals, write_user_tables
from urnlda.topics.activity import Periods
from urnlda.topics.curation import Curation, read_curation
from urnlda.topics.flags import diagnose
from urnlda.training.checkpoints import saved_user_blocks
from urnlda.training.resumable import CheckpointFolders

log = logging.getLogger(__name__)


def train(
    engine: Engine,
    sources: Sources,
    target: Target,
    settings: Settings,
    warm_start: str | None = None,
) -> PublishedRun:
    """Train a model and publish its run. `warm_start` is a run, an output folder or "latest"."""
    with attempt(engine, target, "train", settings) as run:
        curation, inputs = read_curation(engine, settings), _read(run, sources, warm_start)
        run.made_from(manifest_parts.of_inputs(inputs.account, warm_start, curation))
        run.publish(_build(run, inputs, curation, sources.off) if run.must_build else {})
    return run.result


def _build(run: Attempt, inputs: Inputs, curation: Curation, off: Collection[str]) -> Outcome:
    """Write the draft of a run, unless the gate refuses it. `off` is as in `Sources`."""
    with run.stage("earlier_runs"):
        history = read_history(run, inputs.corpus)
    earlier, spared = history.models, turned_off(run.settings) | {*off}
    require_inputs(run.request["inputs"], spared, [*history.followed, *run.runs_to_match()])
    curation.require_issued(earlier.next_topic_id, earlier.next_theme_id)
    with run.stage("check_input"):
        if inputs.rules:
            held = without_lapses(inputs.rules, earlier.with_ids, is_forced=run.target.force)
            inputs = inputs._replace(rules=held)
        night = _night(run, inputs, history)
        gate = Gate(night, is_forced=run.target.force)
    start = earlier.start.summary.run_id if earlier.start else None
    outcome: Outcome = {
        "previous_run_id": history.previous_run_id,
        "warm_start_run_id": start,
        "figures": night.run.measured,
    }
    if gate.verdict()["outcome"] == "refused":
        _conclude(run, outcome, gate, history, None)

    folders = CheckpointFolders(run.staging.checkpoints, others=run.staging.other_checkpoints())
    made = make_model(
        run.engine, inputs, earlier, curation, run.staging.run_id, run.settings, folders, run.stage
    )
    names, users, measured = _write_tables(run, inputs, made)
    keep_for_later_gates(run, history)

    metrics = manifest_parts.training_metrics(made.model, made.trained, made.topics, users)
    follows = run.request["warm_start"] == LATEST_RUN or start == history.previous_run_id
    gate.add_model(
        ModelFigures(metrics["held_out"], metrics["topics"], metrics["topic_changes"], follows)
    )
    guide = None if start else made.initial.origin
    outcome |= {
        "guided_by_run_id": guide.summary.run_id if guide else None,
        "resumed_from_sweep": made.trained.resumed_from_sweep,
        **manifest_parts.of_topics(made.topics, history),
        **manifest_parts.of_measures(measured),
        "tables": manifest_parts.in_order(names),
        "ranking": manifest_parts.ranking_account(made.ranking),
        "metrics": metrics,
    }
    return _conclude(run, outcome, gate, history, made.model)


def _night(run: Attempt, inputs: Inputs, history: History) -> Night:
    """Gather what the gate judges before training."""
    sampled = sample_input(inputs.corpus, inputs.catalogue, inputs.titles, inputs.calendar)
    warn_of_crowd(sampled.pairs, inputs.catalogue)
    measured = figures_of(sampled, inputs.graph, inputs.candidates)
    figures = RunFigures.of_request(run.request, run.settings, measured)
    content = EarlierContent(run.engine, run.folder.path, sampled.share, history.models.before)
    return Night(figures, list(map(RunFigures.of, history.manifests)), sampled, content)


def _conclude(
    run: Attempt, outcome: Outcome, gate: Gate, history: History, model: BlockedModel | None
) -> Outcome:
    """Write the page with the gate's verdict, and end the job if that is a refusal."""
    verdict = gate.verdict()
    outcome = outcome | {"gate": verdict, "warnings": list(run.warnings)}
    with run.stage("page"):
        write_report(run.folder.files, run.staging.draft_path, run.manifest(outcome), model)
    if verdict["outcome"] == "refused":
        evidence = run.staging.keep_evidence(run.manifest(outcome))
        raise GateError(
            f"The gate refused this run, compared with {history.manifests[0]['run_id']}: "
            f"{findings(verdict)}. See {evidence}. Fix the input and run it again, or add "
            "--force-publish."
        )
    if not verdict["passed"]:
        warn(f"Publishing, though the gate would refuse this run: {findings(verdict)}.")
    return outcome


def _read(run: Attempt, sources: Sources, warm_start: str | None) -> Inputs:
    """Read the inputs into the blocks that an earlier attempt had, so that its checkpoint fits."""
    settings, checkpoints = run.settings, run.staging.other_checkpoints()
    blocks = saved_user_blocks(run.folder.files, checkpoints, settings.training)
    return read_inputs(
        run.engine,
        sources,
        settings,
        run.stage,
        withhold=settings.gate.held_out,
        user_blocks=blocks,
        previous=next(iter(run.runs_to_match()), None),
        earlier_liked_from=earlier_liked_from(run, warm_start),
    )


def _write_tables(
    run: Attempt, inputs: Inputs, made: ModelAndSteps
) -> tuple[set[str], UserTotals, MeasuredTopics]:
    """Write the model, and the tables of `tables/registry.py`, to this attempt's folder."""
    log.info("Writing the tables.")
    model, draft, calendar = made.model, run.staging.draft_path, inputs.calendar
    topics, is_allowed = made.topics, model.own_allowed
    periods = Periods.of(calendar.span, calendar.last_day) if calendar else None
    with run.stage("item_tables"):
        similar = find_similar(model, made.linked.alike_by_users, is_allowed)
        names = write_item_tables(model, made.linked.rows, similar, draft)
        names |= write_topic_items(model, topics.totals.listed, draft)
        if levels := inputs.levels:
            rows = pa.table({"item_key": levels.keys, "level": levels.values})
            run.engine.driver.blocks([rows]).write(
                draft, lambda each: [({MODEL_LEVELS: each}, None)]
            )
        run.staging.write_document(MODEL, model.summary.document())
    with run.stage("user_tables"):
        to = Destination(draft, run.staging.run_id, "train", inputs.user_type)
        measurer = Measurer.of(inputs.corpus, model.summary.arrays, topics.lists)
        users = write_user_tables(
            inputs.corpus.pairs,
            model,
            is_allowed,
            run.settings,
            to,
            periods,
            measurer,
            has_times=bool(calendar),
        )
        assert users.measures
        assert users.activity
        diagnostics = diagnose(
            topics.described,
            topics.lists,
            topics.totals.steadiness,
            users.measures,
            inputs.corpus.counts["users"],
            are_chosen=run.settings.model.topics == "auto",
        )
        trends = users.activity.trends(periods, topics.described) if periods else None
        measured = MeasuredTopics(model, topics, users.activity, trends, diagnostics)
        names |= write_topic_tables(run.engine.driver, measured, draft)
    return names | users.tables, users, measured
