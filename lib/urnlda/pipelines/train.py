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
from urnlda.pipelines.fitting import Resuming, fit, sweep_rules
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
        with run.stage("read", is_quiet=True):
            blocks = saved_user_blocks(
                run.folder.files, run.staging.other_checkpoints(), sweep_rules(settings)
            )
            inputs = read_inputs(
                engine,
                sources,
                settings,
                run.stage,
                withhold=settings.gate.held_out,
                user_blocks=blocks,
            )
        run.record({**inputs.account, "warm_start": warm_start})
        if run.must_build:
            _build(engine, run, inputs, target, settings, warm_start)
        run.publish()
    return run.result


def _build(
    engine: Engine,
    run: Attempt,
    inputs: Inputs,
    target: Target,
    settings: Settings,
    warm_start: str | None,
) -> None:
    staging, manifest = run.staging, run.manifest
    with run.stage("earlier_runs"):
        earlier = read_earlier(
            engine, staging, manifest["until"], warm_start, inputs.corpus.catalogue
        )
    start = earlier.start_run
    run.record(
        {
            "previous_run_id": earlier.previous_run_id,
            "warm_start_run_id": start and start.summary.run_id,
        }
    )
    # What can be checked is checked now, so that a bad night fails before its sweeps.
    _judge(run, earlier, settings)
    _stop_if_refused(run, earlier, target, settings)
    require_known(inputs.candidates, inputs.catalogue)

    with run.stage("train"):
        facts = manifest["urnlda_version"], manifest["input_fingerprint"], start and start.identity
        resuming = Resuming(staging.checkpoints, staging.other_checkpoints(), facts)
        fitted = fit(engine, inputs, settings, resuming, earlier.start)
    run.record({"resumed_from_sweep": fitted.resumed_from_sweep})

    log.info("Writing the tables.")
    with run.stage("write", is_quiet=True):
        with run.stage("assemble_model"):
            first_id = max(run.folder.next_topic_id(), earlier.next_topic_id)
            built = assemble(inputs, fitted, earlier, first_id, staging.run_id, settings)
        run.record(built.account)
        with run.stage("item_tables"):
            item_tables.write_item_tables(built.model, built.listed, staging.draft_path)
            staging.write_document(MODEL, built.model.summary.document())
        fitted.users.release()
        with run.stage("user_tables"):
            _pass_over_users(engine, run, inputs, built)
        run.record({"tables": table_names("train", settings)})
        _judge(run, earlier, settings)
        with run.stage("page"):
            write_report(run.folder.files, staging.draft_path, manifest, built.model)
    _stop_if_refused(run, earlier, target, settings)
    if not manifest["gate"]["passed"]:
        log.warning("Publishing, though the gate would refuse this run: %s.", _findings(run))


def _pass_over_users(engine: Engine, run: Attempt, inputs: Inputs, built: Assembled) -> None:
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
    run.manifest["metrics"].update({"held_out": scored.measures.gain(), **scored.metrics()})
    shared, users = scored.measures.shared, corpus.counts["users"]
    item_tables.write_small_tables(
        engine.driver,
        draft,
        topics=item_tables.topics_table(model, built.lists, built.listed, shared, users),
        topic_lineage=item_tables.lineage_table(built.links, run.staging.run_id),
    )


def _judge(run: Attempt, earlier: Earlier, settings: Settings) -> None:
    previous, older = [*earlier.compared, None, None][:2]
    checks = run_checks(run.manifest, previous, older, settings.gate) if previous else []
    run.record({"gate": {"passed": all(check["passed"] for check in checks), "checks": checks}})


def _findings(run: Attempt) -> str:
    failed = (check for check in run.manifest["gate"]["checks"] if not check["passed"])
    return "; ".join(f"{check['finding']} ({check['setting']})" for check in failed)


def _stop_if_refused(run: Attempt, earlier: Earlier, target: Target, settings: Settings) -> None:
    if not run.manifest["gate"]["passed"] and settings.gate.enabled and not target.force:
        run.note_timings()
        raise GateError(
            f"The gate refused this run, compared with {earlier.compared[0]['run_id']}: "
            f"{_findings(run)}. See {run.staging.keep_evidence(run.manifest)}. Fix the input and "
            "run it again, or add --force-publish."
        )
