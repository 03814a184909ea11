"""The `score` job."""

from urnlda.accounts import input_accounts, manifest_parts
from urnlda.dataflow.engine import Engine
from urnlda.errors import SettingsError
from urnlda.inputs.events import open_events
from urnlda.inputs.sources import Table
from urnlda.pipelines.reading import checked_inputs, read_candidates, read_scored_log
from urnlda.publishing.attempt import PublishedRun, Target, attempt
from urnlda.recommend.candidates import require_known
from urnlda.settings import Settings
from urnlda.stored.manifest import settings_of
from urnlda.stored.reader import StoredRun, read_model
from urnlda.tables.user_pass import Destination, write_user_tables


def score(
    engine: Engine, stored: StoredRun, table: Table, target: Target, settings: Settings
) -> PublishedRun:
    """Publish the users' tables from a model. `settings` lie over its inherited ones."""
    with attempt(engine, target, "score", settings) as run:
        with run.stage("open"):
            event_log = open_events(engine, table, settings, stored.summary.events)
            recommends = settings.recommend.count > 0
            model = read_model(engine, stored, with_neighbours=recommends).published()
            candidates = read_candidates(engine, settings, model.levels)
            require_known(candidates, model.catalogue)
            _require_own_rules(settings, stored)
            offers = {"candidates": candidates} if recommends or settings.recommend.rows else {}
            of_lists = checked_inputs(run, stored, event_log, **offers)
        scored = read_scored_log(engine, event_log, model, settings, run.stage)
        excluded = event_log.excluded
        manifest = run.request(
            {
                **of_lists,
                "model_run_id": stored.summary.run_id,
                "input_fingerprint": input_accounts.fingerprint(
                    scored.events, stored.identity, candidates, excluded
                ),
                "events": input_accounts.events_account(scored.events, scored.counts),
            }
        )
        if run.must_build:
            with run.stage("user_tables"):
                is_allowed = model.allowed(candidates, excluded)
                to = Destination(
                    run.staging.draft_path, run.staging.run_id, "score", scored.user_type
                )
                users = write_user_tables(
                    scored.pairs,
                    model,
                    is_allowed,
                    settings,
                    to,
                    has_times=scored.last_day is not None,
                )
            metrics = manifest_parts.profile_metrics(users)
            manifest = manifest | manifest_parts.of_tables(users.tables) | {"metrics": metrics}
        run.publish(manifest)
    return run.result


def _require_own_rules(settings: Settings, stored: StoredRun) -> None:
    """Refuse rules other than the model's, since this job has no catalogue to check them on."""
    rules = settings.recommend.rules
    if rules and rules != settings_of(stored.manifest).recommend.rules:
        raise SettingsError(
            f"This job obeys the rules that the run {stored.summary.run_id} was trained with, and "
            "cannot take others. Give --rules to train, and leave out recommend.rules here."
        )
