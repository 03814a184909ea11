"""The `score` job."""

from collections import Counter

from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import pair_counts
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.errors import InputError
from urnlda.inputs.events import Events, open_events, read_events
from urnlda.inputs.sources import Table
from urnlda.model.catalogue import Catalogue
from urnlda.model.days import local_day
from urnlda.model.item_blocks import BlockedModel
from urnlda.model.times import to_micros
from urnlda.pipelines import accounts
from urnlda.pipelines.attempts import Published, Target, attempt, table_names
from urnlda.pipelines.opening import StoredRun, read_model
from urnlda.pipelines.reading import deal_pairs, decay_of, read_candidates
from urnlda.scoring.user_tables import Destination, require_known, write_user_tables
from urnlda.settings import GateSettings, Settings

_LEAST_PAIRS = 10  # Fewer may be a newcomer or two, who have only new items.


def score(
    engine: Engine, stored: StoredRun, table: Table, target: Target, settings: Settings
) -> Published:
    """`settings` lie over `stored.inherited_settings()`."""
    with attempt(engine, target, "score", settings) as run:
        with run.stage("read", is_quiet=True):
            with run.stage("open"):
                event_log = open_events(engine, table, settings)
                candidates = read_candidates(engine, settings)
                model = _model_with(engine, stored, settings)
                require_known(candidates, model.catalogue)
            with run.stage("scan_events"):
                events = read_events(event_log, settings)
            with run.stage("deal_users"):
                decay = decay_of(events, settings, model.summary)
                pairs = deal_pairs(engine, events, settings, decay).cached()
                counts = _count_known(pairs, model.catalogue)
        _require_known_items(events, counts, model.catalogue, settings.gate)
        excluded = event_log.excluded
        fingerprint = accounts.fingerprint(events, stored.identity, candidates, excluded)
        run.record({"model_run_id": stored.summary.run_id, "input_fingerprint": fingerprint})
        run.record({"events": accounts.events_account(events, counts)})
        if run.must_build:
            with run.stage("write"):
                is_allowed = model.catalogue.allowed(candidates, excluded)
                user_type = events.totals.tally.id_type("user_id")
                to = Destination(run.staging.draft_path, run.staging.run_id, user_type)
                scored = write_user_tables(pairs, model, is_allowed, to)
            run.record({"tables": table_names("score", settings), "metrics": scored.metrics()})
        run.publish()
    return run.result


def _model_with(engine: Engine, stored: StoredRun, settings: Settings) -> BlockedModel:
    """The stored model, under this job's rules for events and recommendations."""
    model = read_model(engine, stored, with_neighbours=settings.recommend.count > 0)
    events, ranker = settings.events, stored.summary.ranker
    has_own_end = events.until != stored.summary.events.until
    if ranker and ranker.last_day is not None and events.until and has_own_end:
        last_day = local_day(to_micros(events.instant(events.until)) - 1, events.timezone)
        ranker = ranker.model_copy(update={"last_day": last_day})
    rules: dict[str, object] = {"events": events, "recommend": settings.recommend, "ranker": ranker}
    rules["per_profile"] = settings.topics.per_profile
    return model._replace(summary=stored.summary.model_copy(update=rules))


def _count_known(pairs: Blocks[Pairs], catalogue: Catalogue) -> Counter[str]:
    known = pairs.runner.share(catalogue)
    return pairs.map(lambda block: _counts(block, known.value)).reduce(Counter.__add__)


def _counts(pairs: Pairs, catalogue: Catalogue) -> Counter[str]:
    is_unknown = (catalogue.numbers(pairs.item_keys) < 0)[pairs.items] & (pairs.amounts > 0)
    return pair_counts(pairs) + Counter(
        users=len(pairs.user_keys),
        unknown_pairs=int(is_unknown.sum()),
        unknown_rows=int(pairs.rows[is_unknown].sum()),
    )


def _require_known_items(
    events: Events, counts: Counter[str], catalogue: Catalogue, gate: GateSettings
) -> None:
    if not counts["users"]:
        raise accounts.no_usable_rows(events.name, events.totals.tally.dropped)
    pairs, known = counts["pairs"], counts["pairs"] - counts["unknown_pairs"]
    if gate.enabled and pairs >= _LEAST_PAIRS and known < gate.min_known_share * pairs:
        raise InputError(
            f"The model knows the items of only {known:,} of the {pairs:,} pairs in "
            f"{events.name}, so nearly every user would get best sellers. Its ids are like "
            f"{catalogue.keys[0].as_py()!r}. Check --item-col and --model, or "
            "--set gate.min_known_share=0."
        )
