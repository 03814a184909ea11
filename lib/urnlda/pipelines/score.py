"""The `score` job."""

import logging
from collections import Counter

from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import pair_counts
from urnlda.dataflow.engine import Engine
from urnlda.errors import InputError
from urnlda.inputs.events import Events, open_events, read_events
from urnlda.inputs.sources import Table
from urnlda.model.catalogue import Catalogue
from urnlda.pipelines import accounts
from urnlda.pipelines.attempts import Published, Target, attempt, table_names
from urnlda.pipelines.opening import StoredRun, read_model
from urnlda.pipelines.reading import deal_pairs, decay_of, read_candidates
from urnlda.scoring.user_tables import require_known, write_user_tables
from urnlda.settings import Settings

log = logging.getLogger(__name__)


def score(
    engine: Engine, stored: StoredRun, table: Table, target: Target, settings: Settings
) -> Published:
    """`settings` lie over `stored.inherited_settings()`."""
    rules = {"events": settings.events, "recommend": settings.recommend}
    with attempt(engine, target, "score", settings) as run:
        with run.stage("read", is_quiet=True):
            with run.stage("open"):
                event_log, candidates = (
                    open_events(engine, table, settings),
                    read_candidates(engine, settings),
                )
                model = read_model(engine, stored, with_neighbours=settings.recommend.count > 0)
                model = model._replace(summary=stored.summary.model_copy(update=rules))
                require_known(candidates, model.catalogue)
            with run.stage("scan_events"):
                events = read_events(event_log, settings)
            with run.stage("deal_users"):
                pairs = deal_pairs(
                    engine, events, settings, decay_of(events, settings, model.summary)
                ).cached()
                known = pairs.runner.share(model.catalogue)
                counts = pairs.map(lambda block: _counts(block, known.value)).reduce(
                    Counter.__add__
                )
        _require_users(events, counts, model.catalogue, settings.gate.min_known_share)
        run.record(
            {
                "model_run_id": stored.summary.run_id,
                "input_fingerprint": accounts.fingerprint(
                    events, stored.identity, candidates, event_log.excluded
                ),
                "events": accounts.events_account(events, counts),
            }
        )
        if run.must_build:
            with run.stage("write"):
                is_allowed = model.catalogue.allowed(candidates, event_log.excluded)
                user_type, draft = events.totals.tally.id_type("user_id"), run.staging.draft_path
                scored = write_user_tables(
                    pairs, user_type, model, is_allowed, draft, run.staging.run_id
                )
            run.record({"tables": table_names("score", settings), "metrics": {**scored.metrics()}})
        run.publish()
    return run.result


def _counts(pairs: Pairs, catalogue: Catalogue) -> Counter[str]:
    is_unknown = (catalogue.numbers(pairs.item_keys) < 0)[pairs.items] & (pairs.amounts > 0)
    return pair_counts(pairs) + Counter(
        users=len(pairs.user_keys),
        unknown_pairs=int(is_unknown.sum()),
        unknown_rows=int(pairs.rows[is_unknown].sum()),
    )


def _require_users(
    events: Events, counts: Counter[str], catalogue: Catalogue, least: float
) -> None:
    if not counts["users"]:
        raise accounts.no_usable_rows(events.name, events.totals.tally.dropped)
    known = counts["pairs"] - counts["unknown_pairs"]
    if known < least * counts["pairs"]:
        raise InputError(
            f"The model knows the items of only {known:,} of the {counts['pairs']:,} pairs in "
            f"{events.name}, so nearly every user would get best sellers. Its ids are like "
            f"{catalogue.keys[0].as_py()!r}. Check --item-col and --model, or "
            "--set gate.min_known_share=0."
        )
