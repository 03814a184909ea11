"""The `audience` job."""

from urnlda.accounts import manifest_parts
from urnlda.accounts.input_accounts import targets_account, targets_digest
from urnlda.audiences.audience_items import match_targets
from urnlda.audiences.scores import AudienceScorer
from urnlda.dataflow.engine import Engine
from urnlda.inputs.events import open_events
from urnlda.inputs.sources import Table
from urnlda.inputs.targets import read_targets
from urnlda.pipelines.reading import checked_inputs, read_scored_log
from urnlda.publishing.attempt import PublishedRun, Target, attempt
from urnlda.settings import Settings
from urnlda.stored.manifest import Outcome
from urnlda.stored.reader import StoredRun, read_model
from urnlda.tables.audience_table import audiences, write_audiences


def audience(
    engine: Engine,
    stored: StoredRun,
    events: Table,
    targets: Table,
    target: Target,
    settings: Settings,
) -> PublishedRun:
    """Publish the likeliest users for each audience. `settings` lie over the inherited ones."""
    with attempt(engine, target, "audience", settings) as run:
        with run.stage("open"):
            event_log = open_events(engine, events, settings, stored.summary.events)
            listed = read_targets(engine, targets, settings)
            model = read_model(engine, stored, with_neighbours=True).published()
            wanted = match_targets(listed, model.catalogue, model.levels, model.rules)
            of_lists = checked_inputs(run, stored, event_log)
        of_targets = targets_account(listed, wanted)
        scored = read_scored_log(engine, event_log, model, settings, run.stage)
        lists = event_log.excluded, targets_digest(listed)
        request = manifest_parts.of_scoring(stored, scored.events, scored.counts, *lists)
        run.made_from(of_lists | request | {"targets": of_targets})
        outcome = Outcome()
        if run.must_build:
            with run.stage("user_tables"):
                scorer = AudienceScorer.of(
                    model, wanted, settings, scored.last_day, scored.user_type
                )
                size, staging = min(settings.audience.size, scored.counts["users"]), run.staging
                rows = write_audiences(
                    scored.pairs, model, scorer, size, staging.draft_path, staging.run_id
                )
            outcome["tables"] = [audiences.name]
            outcome["metrics"] = {"audiences": len(wanted.ids), "audience_rows": rows}
        run.publish(outcome)
    return run.result
