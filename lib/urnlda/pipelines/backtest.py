"""The `backtest` job: train on the events before a cut, and score the days after it."""

import logging
import secrets
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from urnlda.corpus.numbered import Numbered, number_pairs
from urnlda.corpus.pairs import Decay, Pairs
from urnlda.corpus.tokens import pair_counts
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import InputError, SettingsError
from urnlda.evaluation.future import LENGTH, Outcome, Wanted, best_sellers, buy_it_again
from urnlda.inputs.events import open_events, read_events
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.features import HABIT_HALF_LIFE
from urnlda.kernels.keys import owners
from urnlda.kernels.recommend import Asked, recommend
from urnlda.kernels.shortlist import Candidates
from urnlda.model.catalogue import Catalogue
from urnlda.model.ids import exact_places
from urnlda.model.item_blocks import BlockedModel, ModelRows
from urnlda.model.ranker import FACTS, Ranking
from urnlda.model.summary import Summary
from urnlda.model.times import MICROS_PER_DAY, to_micros
from urnlda.pipelines import accounts
from urnlda.pipelines.earlier import Earlier
from urnlda.pipelines.fitting import Resuming
from urnlda.pipelines.modelling import make_model, read_curation
from urnlda.pipelines.reading import Inputs, Sources, deal_pairs, read_inputs
from urnlda.publish.manifest import blank_manifest
from urnlda.ranking.facts import timed_facts
from urnlda.scoring.user_tables import candidates_of, users_of
from urnlda.settings import Settings, resolve

log = logging.getLogger(__name__)

DAYS, _MOST_DAYS = 28, 3660
_KINDS = {"all_items": True, "new_items": False}


class _Rules(NamedTuple):
    summary: Summary
    catalogue: Catalogue
    candidates: Candidates
    best_sellers: Int64Array  # the allowed items, by their recent sales
    last_day: int


def backtest(
    engine: Engine, sources: Sources, cut: str, days: int, settings: Settings, scratch: str | None
) -> dict[str, Any]:
    before, after = _windows(cut, days, settings)
    stage, curation = Stages(engine.driver, engine), read_curation(engine, before)
    # No run has issued these ids, so only the seeded topics can be had.
    seeded = [each for each in curation.entries if each.id is None and not each.merge]
    if len(seeded) < len(curation.entries):
        log.info("Passing over the curation's entries that name ids. This job has its own topics.")
    curation = curation._replace(entries=seeded)
    inputs = read_inputs(engine, sources, before, stage)
    with stage("read_future"):
        future, rows, covered = _read_future(engine, sources, after, len(inputs.corpus.pairs))
    span = f"{days} days" if covered >= days else f"{covered} days with events, of the {days}"
    manifest = blank_manifest("backtest", "train", before)
    none = Earlier(None, [], None, None, None, {}, 0)
    manifest.update(inputs.account)
    with _folder(engine, scratch) as folder:
        resuming = Resuming(folder, by_driver=not scratch)
        made = make_model(engine, inputs, none, curation, manifest, before, resuming, stage)
        with stage("score"):
            outcomes, allowed = _outcomes(inputs, made.assembled.model, future)
    if not outcomes["all_items"].sums["users",]:
        raise InputError(f"No user has events both before {cut} and after it. Check --cut.")
    said = (f"for {kind.replace('_', ' ')}, {each.verdict()}" for kind, each in outcomes.items())
    return {
        "cut": manifest["until"],
        "days": days,
        "days_with_events": covered,
        **{kind: each.figures(allowed) for kind, each in outcomes.items()},
        "ranking": made.account["ranking"],
        "rows": {"before": inputs.account["events"], "after": rows},
        "verdict": f"By recall@{LENGTH} over the {span} from {cut}: {'; '.join(said)}.",
    }


def _windows(cut: str, days: int, settings: Settings) -> tuple[Settings, Settings]:
    if not 1 <= days <= _MOST_DAYS:
        raise SettingsError(f"--days cannot be {days}: give a number from 1 to {_MOST_DAYS:,}.")
    try:
        before = resolve(settings, {"events.until": cut, "recommend.count": LENGTH})
    except SettingsError as error:
        raise SettingsError(
            str(error).replace("events.until", "--cut").replace("until (", "--cut (")
        ) from None
    assert before.events.until
    start, until = before.events.instant(before.events.until), settings.events.until
    if start > datetime.now(UTC) or (until and settings.events.instant(until) <= start):
        raise SettingsError(f"--cut cannot be {cut}: give a past date, before any --until.")
    ends = before.events.until + timedelta(days=days), until
    end = min(filter(None, ends), key=settings.events.instant)
    window = {"since": before.events.until, "until": end, "half_life_days": None}
    return before, resolve(settings, {"events": window})


def _read_future(
    engine: Engine, sources: Sources, settings: Settings, blocks: int
) -> tuple[Blocks[Pairs], object, int]:
    """Also gives its account, and the days from the cut to its last event."""
    events = read_events(open_events(engine, sources.events, settings), settings)
    pairs = deal_pairs(engine, events, settings, Decay(None), blocks).cached()
    counts = pairs.map(pair_counts).reduce(Counter.__add__)
    if not counts["pairs"]:
        raise InputError(
            f"{events.name} has no usable events in the days from --cut. Give an earlier one."
        )
    assert settings.events.since
    span = (events.totals.timeline.end() or 0) - to_micros(
        settings.events.instant(settings.events.since)
    )
    return pairs, accounts.events_account(events, counts), span // MICROS_PER_DAY + 1


@contextmanager
def _folder(engine: Engine, scratch: str | None) -> Iterator[str]:
    home = scratch or tempfile.gettempdir()
    files = engine.files(home)
    folder = files.absolute(f"{home}/_backtest-{secrets.token_hex(4)}")
    try:
        yield folder
    finally:
        files.delete(folder)


def _outcomes(
    inputs: Inputs, model: BlockedModel, future: Blocks[Pairs]
) -> tuple[dict[str, Outcome], int]:
    """And the number of items that could be recommended."""
    assert inputs.calendar
    catalogue, pairs, last_day = model.catalogue, inputs.corpus.pairs, inputs.calendar.last_day
    is_allowed = catalogue.allowed(inputs.candidates, None)
    sales = timed_facts(inputs.corpus, [last_day], len(is_allowed))[0][:, FACTS.index("sales_7")]
    order = np.lexsort((catalogue.id_ranks(), -sales))
    rules = pairs.runner.share(
        _Rules(
            model.summary,
            catalogue,
            candidates_of(model, is_allowed),
            order[is_allowed[order]],
            last_day,
        )
    )
    numbered = pairs.map(lambda block: number_pairs(block, rules.value.catalogue))
    found = model.items.beside(numbered, lambda block: block.items).map(
        lambda beside, later: _block_outcomes(beside[0], beside[1], later, rules.value), future
    )
    return found.reduce(lambda a, b: {kind: a[kind] + b[kind] for kind in a}), int(is_allowed.sum())


def _wanted(past: Pairs, later: Pairs, catalogue: Catalogue, *, allow_repeats: bool) -> Wanted:
    """A user counts who had an item before the cut."""
    had, count = past.amounts > 0, len(past.user_keys)
    past_user = owners(past.starts).astype(np.int64)
    user = exact_places(later.user_keys, past.user_keys)[owners(later.starts)]
    is_seen = np.append(np.bincount(past_user[had], minlength=count) > 0, False)
    keep = (later.amounts > 0) & is_seen[user]
    if not allow_repeats:
        own = user << 32 | exact_places(later.item_keys, past.item_keys)[later.items]
        keep &= ~np.isin(own, past_user << 32 | past.items)
    keys = user[keep] << 32 | catalogue.numbers(later.item_keys)[later.items[keep]]
    return Wanted(keys[keys >= 0], np.bincount(user[keep], minlength=count))


def _block_outcomes(
    block: Numbered, rows: ModelRows, later: Pairs, rules: _Rules
) -> dict[str, Outcome]:
    summary, (users, days), count = rules.summary, users_of(block, rows), len(block.pairs.user_keys)
    known, is_allowed = users.histories, rules.candidates.is_allowed
    own = owners(known.starts).astype(np.int64) << 32 | rows.items[known.rows]
    met = owners(block.starts).astype(np.int64) << 32 | block.items[block.rows]
    habits = np.bincount(
        owners(days.starts),
        0.5 ** ((rules.last_day - days.days).clip(0) / HABIT_HALF_LIFE),
        len(own),
    )
    found = {}
    for kind, allow_repeats in _KINDS.items():
        asked = summary.recommend.model_copy(update={"allow_repeats": allow_repeats})
        ranking = Ranking.of(asked, summary.ranker).among(rules.candidates)
        cap = float(summary.events.max_tokens_per_user)
        how = rules.candidates, ranking.mix, ranking.forests, Asked(summary.is_shown, 1)
        lists: dict[str, np.ndarray] = {
            "urnlda": recommend(ranking.timed(users, days), rows, summary.arrays, cap, *how).items,
            "best_sellers": best_sellers(
                rules.best_sellers, met[:0] if allow_repeats else met, count
            ),
        }
        if allow_repeats:
            may = is_allowed[own & 0xFFFFFFFF]
            lists["buy_it_again"] = buy_it_again(own[may], habits[may], rules.best_sellers, count)
        wanted = _wanted(block.pairs, later, rules.catalogue, allow_repeats=allow_repeats)
        found[kind] = Outcome.of(lists, wanted, len(is_allowed))
    return found
