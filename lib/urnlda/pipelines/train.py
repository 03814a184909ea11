"""The `train` job."""

import logging

from urnlda.dataflow.engine import Engine
from urnlda.errors import GateError
from urnlda.evaluation import coherence
from urnlda.evaluation.withheld import Measurer
from urnlda.model.rankings import heads
from urnlda.model.stored import MODEL
from urnlda.pipelines.assembly import Assembled, assemble
from urnlda.pipelines.attempts import Attempt, Published, Target, attempt, table_names
from urnlda.pipelines.earlier import Earlier, read_earlier
from urnlda.pipelines.fitting import Fitted, Resuming, fit, sweep_rules
from urnlda.pipelines.reading import Inputs, Sources, read_inputs
from urnlda.publish import item_tables
from urnlda.publish.gate import run_checks
from urnlda.report.page import write_report
from urnlda.scoring.user_tables import require_known, write_user_tables
from urnlda.settings import Settings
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
        run.record({"warm_start": warm_start})
        inputs = _read(run, sources)
        if run.must_build:
            earlier = _look_back(run, inputs, warm_start)
            _pass_gate(run, earlier)  # on the input alone, so that a bad night fails early
            fitted = _sweep(run, inputs, earlier)
            _write_draft(run, inputs, fitted, earlier)
            _pass_gate(run, earlier)  # and on the model
            if findings := _findings(run):
                log.warning("Publishing, though the gate would refuse this run: %s.", findings)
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


def _look_back(run: Attempt, inputs: Inputs, warm_start: str | None) -> Earlier:
    with run.stage("earlier_runs"):
        earlier = read_earlier(run, warm_start, inputs.corpus.catalogue)
    start_id = earlier.start_run.summary.run_id if earlier.start_run else None
    run.record({"previous_run_id": earlier.previous_run_id, "warm_start_run_id": start_id})
    return earlier


def _pass_gate(run: Attempt, earlier: Earlier) -> None:
    checks = run_checks(run.manifest, earlier.history, run.settings.gate)
    run.record({"gate": {"passed": all(check["passed"] for check in checks), "checks": checks}})
    if (findings := _findings(run)) and run.settings.gate.enabled and not run.target.force:
        run.note_timings()
        evidence = run.staging.keep_evidence(run.manifest)
        raise GateError(
            f"The gate refused this run, compared with {earlier.history[0]['run_id']}: {findings}. "
            f"See {evidence}. Fix the input and run it again, or add --force-publish."
        )


def _findings(run: Attempt) -> str:
    failed = (check for check in run.manifest["gate"]["checks"] if not check["passed"])
    return "; ".join(f"{check['finding']} ({check['setting']})" for check in failed)


def _sweep(run: Attempt, inputs: Inputs, earlier: Earlier) -> Fitted:
    require_known(inputs.candidates, inputs.catalogue)
    start = earlier.start_run.identity if earlier.start_run else None
    facts = run.manifest["urnlda_version"], run.manifest["input_fingerprint"], start
    resuming = Resuming(run.staging.checkpoints, run.staging.other_checkpoints(), facts)
    with run.stage("train"):
        fitted = fit(run.engine, inputs, run.settings, resuming, earlier.start)
    run.record({"resumed_from_sweep": fitted.resumed_from_sweep})
    return fitted


def _write_draft(run: Attempt, inputs: Inputs, fitted: Fitted, earlier: Earlier) -> None:
    """The model, every table and the page, in this attempt's own folder."""
    log.info("Writing the tables.")
    staging = run.staging
    with run.stage("write", is_quiet=True):
        with run.stage("assemble_model"):
            first_id = max(run.folder.next_topic_id(), earlier.next_topic_id)
            built = assemble(inputs, fitted, earlier, first_id, staging.run_id, run.settings)
        run.record(built.account)
        with run.stage("item_tables"):
            item_tables.write_item_tables(built.model, built.listed, staging.draft_path)
            staging.write_document(MODEL, built.model.summary.document())
        fitted.users.release()
        with run.stage("user_tables"):
            _pass_over_users(run, inputs, built)
        with run.stage("page"):
            write_report(run.folder.files, staging.draft_path, run.manifest, built.model)
    run.record({"tables": table_names("train", run.settings)})


def _pass_over_users(run: Attempt, inputs: Inputs, built: Assembled) -> None:
    """One pass gives the users' tables, the gate's score, and the coherence in `topics`."""
    corpus, model, draft = inputs.corpus, built.model, run.staging.draft_path
    top = heads(built.lists, coherence.TOP)
    measurer = corpus.pairs.runner.share(Measurer.of(corpus, model.summary.arrays, top))
    scored = write_user_tables(
        corpus.pairs,
        inputs.user_type,
        model,
        model.catalogue.allowed(inputs.candidates, None),
        draft,
        run.staging.run_id,
        lambda block, rows: measurer.value.measure(block, rows),
    )
    run.manifest["metrics"]["held_out"] = scored.measures.gain()
    run.manifest["metrics"].update(scored.metrics())
    shared, users = scored.measures.shared, corpus.counts["users"]
    item_tables.write_small_tables(
        run.engine.driver,
        draft,
        topics=item_tables.topics_table(model, built.lists, built.listed, shared, users),
        topic_lineage=item_tables.lineage_table(built.links, run.staging.run_id),
    )
