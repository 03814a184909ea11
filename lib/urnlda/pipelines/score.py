"""The `score` job."""

from urnlda.accounts import manifest_parts
from urnlda.dataflow.engine import Engine
from urnlda.errors import SettingsError
from urnlda.inputs.events import open_events
from urnlda.inputs.sources import Table
from urnlda.pipelines.reading import checked_inputs, read_candidates, read_scored_log
from urnlda.publishing.attempt import PublishedRun, Target, attempt
from urnlda.recommend.candidates import require_known
from urnlda.settings import Settings
from urnlda.stored.manifest import Outcome, settings_of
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
        lists = candidates, event_log.excluded
        request = manifest_parts.of_scoring(stored, scored.events, scored.counts, *lists)
        run.made_from(of_lists | request)
        outcome = Outcome()
        if run.must_build:
            with run.stage("user_tables"):
                is_allowed, has_times = model.allowed(*lists), scored.last_day is not None
                to = Destination(
                    run.staging.draft_path, run.staging.run_id, "score", scored.user_type
                )
                users = write_user_tables(
                    scored.pairs, model, is_allowed, settings, to, has_times=has_times
                )
            outcome["tables"] = manifest_parts.in_order(users.tables)
            outcome["metrics"] = manifest_parts.profile_metrics(users)
        run.publish(outcome)
    return run.result


def _require_own_rules(settings: Settings, stored: StoredRun) -> None:
    """Refuse rules other than the model's, since this job has no catalogue to check them on."""
    rules = settings.recommend.rules
    if rules and rules != settings_of(stored.manifest).recommend.rules:
        raise SettingsError(
            f"This job obeys the rules that the run {stored.summary.run_id} was trained with, and "
            "cannot take others. Give --rules to train, and leave out recommend.rules here."
        )
