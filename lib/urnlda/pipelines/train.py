"""The `train` job."""

import logging
from typing import NamedTuple

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.engine import Engine
from urnlda.evaluation.withheld import Measurer
from urnlda.model.item_blocks import BlockedModel
from urnlda.model.stored import MODEL
from urnlda.notices import warn
from urnlda.pipelines.modelling import Modelled, make_model
from urnlda.pipelines.reading import Inputs, Sources, read_inputs
from urnlda.recommend.rule_lapses import require_no_lapse
from urnlda.recommend.similar import find_similar
from urnlda.report.page import write_report
from urnlda.runs import manifest_parts
from urnlda.runs.attempt import Attempt, Published, Target, attempt
from urnlda.runs.check_rule import Outcome, skipped
from urnlda.runs.content_checks import content_checks
from urnlda.runs.crowds import warn_of_crowd
from urnlda.runs.earlier_content import EarlierContent
from urnlda.runs.figure_checks import TRAINED_CHECKS, input_checks, model_checks
from urnlda.runs.freshness import freshness_checks
from urnlda.runs.gate import findings, verdict
from urnlda.runs.history import History, read_history
from urnlda.runs.input_figures import figures_of, sample_input
from urnlda.runs.lapses import require_inputs, turned_off
from urnlda.runs.manifest import Manifest
from urnlda.settings import Settings
from urnlda.tables.item_tables import write_item_tables
from urnlda.tables.topic_items import write_topic_items
from urnlda.tables.topic_tables import MeasuredTopics, write_topic_tables
from urnlda.tables.user_pass import Destination, UserTotals, write_user_tables
from urnlda.topics.curation import Curation, read_curation
from urnlda.topics.flags import diagnose
from urnlda.topics.periods import Periods
from urnlda.training.checkpoints import saved_user_blocks
from urnlda.training.resumable import Resuming

log = logging.getLogger(__name__)


def train(
    engine: Engine,
    sources: Sources,
    target: Target,
    settings: Settings,
    warm_start: str | None = None,
) -> Published:
    """Train a model and publish its run. `warm_start` is a run, an output folder or "latest"."""
    with attempt(engine, target, "train", settings) as run:
        curation = read_curation(engine, settings)
        inputs = _read(run, sources)
        curated = {"curation": True} if curation.path else {}  # Its entries may all be taken out.
        request = manifest_parts.of_inputs(inputs.account, warm_start, curation)
        manifest = run.request(request | {"inputs": inputs.given | curated})
        if run.must_build:
            history = _read_history(run, inputs, warm_start)
            spared = turned_off(settings) | {*sources.off}
            require_inputs(manifest["inputs"], spared, [*history.followed, *run.runs_to_match()])
            curation.require_issued(history.models.next_topic_id, history.models.next_theme_id)
            _require_rules_hold(run, inputs, history)
            manifest = manifest | manifest_parts.of_history(history)
            manifest = _build(run, inputs, history, curation, manifest)
        run.publish(manifest)
    return run.result


def _build(
    run: Attempt,
    inputs: Inputs,
    history: History,
    curation: Curation,
    request: Manifest,
) -> Manifest:
    """Write the draft of a run, and return its manifest, unless the gate refuses it."""
    with run.stage("check_input"):  # before training, so that a bad night fails soon
        request, outcomes = _check_input(run, inputs, history, request)
    untrained = [skipped(name, "the run was refused before training") for name in TRAINED_CHECKS]
    early = _judged(run, request, [*outcomes, *untrained])
    if early["gate"]["outcome"] == "refused":
        _write_page(run, early, None)
        run.refuse(early, history.manifests[0]["run_id"])

    resuming = Resuming(run.staging.checkpoints, others=run.staging.other_checkpoints())
    made = make_model(
        run.engine,
        inputs,
        history.models,
        curation,
        run.staging.run_id,
        run.settings,
        resuming,
        run.stage,
    )
    written = _write_tables(run, inputs, made)
    metrics = manifest_parts.training_metrics(made.model, made.swept, made.topics, written.users)
    trained: Manifest = {
        **request,
        **manifest_parts.of_start(made.initial, made.swept, history),
        **manifest_parts.of_topics(made.topics, history),
        **manifest_parts.of_tables(written.names),
        **manifest_parts.of_measures(written.measured),
        "ranking": manifest_parts.ranking_account(made.ranking),
        "metrics": metrics,
    }
    if history.manifests:
        outcomes += model_checks(trained, history.manifests, run.settings.gate)
    manifest = _judged(run, trained, outcomes)
    _write_page(run, manifest, made.model)
    _enforce_gate(run, manifest, history)
    return manifest


def _read(run: Attempt, sources: Sources) -> Inputs:
    """Read the inputs into the blocks that an earlier attempt had, so that its checkpoint fits."""
    settings, checkpoints = run.settings, run.staging.other_checkpoints()
    with run.stage("read", is_quiet=True):
        blocks = saved_user_blocks(run.folder.files, checkpoints, settings.training)
        return read_inputs(
            run.engine,
            sources,
            settings,
            run.stage,
            withhold=settings.gate.held_out,
            user_blocks=blocks,
        )


def _read_history(run: Attempt, inputs: Inputs, warm_start: str | None) -> History:
    with run.stage("earlier_runs"):
        return read_history(run, warm_start, inputs.corpus, inputs.account)


def _require_rules_hold(run: Attempt, inputs: Inputs, history: History) -> None:
    if inputs.rule_file and inputs.rules:
        for earlier in history.models.with_ids:
            require_no_lapse(
                inputs.rule_file,
                inputs.rules,
                inputs.catalogue,
                inputs.levels,
                earlier,
                is_forced=run.target.force,
            )


def _check_input(
    run: Attempt, inputs: Inputs, history: History, request: Manifest
) -> tuple[Manifest, list[Outcome]]:
    """Add the input's figures to the manifest, and make the checks that need no model."""
    sampled = sample_input(inputs.corpus, inputs.catalogue, inputs.titles, inputs.calendar)
    warn_of_crowd(sampled.pairs, inputs.catalogue)
    measured = request | {"figures": figures_of(sampled, inputs.graph, inputs.candidates)}
    if not (earlier := history.manifests):
        return measured, []
    gate = run.settings.gate
    content = EarlierContent(run.engine, run.folder.path, sampled.share, history.models.before)
    return measured, [
        *input_checks(measured, earlier, gate),
        *freshness_checks(measured, earlier, gate.max_event_age_days),
        *content_checks(measured, sampled, earlier, content, gate),
    ]


def _judged(run: Attempt, manifest: Manifest, outcomes: list[Outcome]) -> Manifest:
    gate = verdict(outcomes, run.settings.gate, force=run.target.force)
    return manifest | {"gate": gate, "warnings": list(run.warnings)}


def _enforce_gate(run: Attempt, manifest: Manifest, history: History) -> None:
    gate = manifest["gate"]
    if gate["outcome"] == "refused":
        run.refuse(manifest, history.manifests[0]["run_id"])
    if not gate["passed"]:
        warn(f"Publishing, though the gate would refuse this run: {findings(gate)}.")


def _write_page(run: Attempt, manifest: Manifest, model: BlockedModel | None) -> None:
    with run.stage("write", is_quiet=True), run.stage("page"):
        write_report(run.folder.files, run.staging.draft_path, manifest, model)


class _WrittenTables(NamedTuple):
    names: set[str]
    users: UserTotals
    measured: MeasuredTopics


def _write_tables(run: Attempt, inputs: Inputs, made: Modelled) -> _WrittenTables:
    """Write the model, and the tables of `tables/registry.py`, to this attempt's folder."""
    log.info("Writing the tables.")
    model, draft, calendar = made.model, run.staging.draft_path, inputs.calendar
    is_allowed = model.own_allowed
    periods = Periods.of(calendar.span, calendar.last_day) if calendar else None
    with run.stage("write", is_quiet=True):
        with run.stage("item_tables"):
            similar = find_similar(model, made.linked.alike_by_users, is_allowed)
            names = write_item_tables(model, made.linked.rows, similar, draft)
            names |= write_topic_items(model, made.topics.totals.listed, draft)
            if inputs.levels:
                inputs.levels.write(run.engine.driver, draft)
            run.staging.write_document(MODEL, model.summary.document())
        with run.stage("user_tables"):
            to = Destination(draft, run.staging.run_id, "train", inputs.user_type)
            measurer = Measurer.of(inputs.corpus, model.summary.arrays, made.topics.lists)
            users = write_user_tables(
                inputs.corpus.pairs, model, is_allowed, run.settings, to, periods, measurer
            )
            measured = _measured_topics(made, users, periods, inputs.corpus, run.settings)
            names |= write_topic_tables(run.engine.driver, measured, draft)
    return _WrittenTables(names | users.tables, users, measured)


def _measured_topics(
    made: Modelled, users: UserTotals, periods: Periods | None, corpus: Corpus, settings: Settings
) -> MeasuredTopics:
    assert users.measures
    assert users.activity
    topics, is_auto = made.topics, settings.model.topics == "auto"
    diagnostics = diagnose(
        topics.described,
        topics.lists,
        topics.totals.steadiness,
        users.measures,
        corpus.counts["users"],
        are_chosen=is_auto,
    )
    trends = users.activity.trends(periods, topics.described) if periods else None
    return MeasuredTopics(made.model, topics, users.activity, trends, diagnostics)
