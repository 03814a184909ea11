"""The `evaluate` job."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from urnlda.corpus.numbered import user_block
from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import pair_counts
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import InputError
from urnlda.evaluation import coherence
from urnlda.evaluation.completion import CONTENDERS, Evaluator, completion_scores, score_block
from urnlda.evaluation.withheld import Measures
from urnlda.inputs.events import EventRows, Totals, open_events, read_events
from urnlda.inputs.sources import Table
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import histories
from urnlda.kernels.keys import fractions, mixed, owners
from urnlda.kernels.shared_users import shared_users
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.model.catalogue import Catalogue
from urnlda.model.ids import TEXT, hashes, without_point
from urnlda.model.item_blocks import BlockedModel, ModelRows
from urnlda.model.rankings import heads, lists_from_blocks
from urnlda.pipelines import accounts
from urnlda.pipelines.opening import StoredRun, read_model
from urnlda.pipelines.reading import deal_pairs, decay_of
from urnlda.scoring.user_tables import candidates_of
from urnlda.settings import Settings, resolve

log = logging.getLogger(__name__)

_UMASS_DEPTHS = (5, 10, 20, 30)
_OF_THE_WINDOW = ("since", "until", "half_life_days")


class _Log(NamedTuple):
    pairs: Blocks[Pairs]
    rows: dict[str, Any]  # how many were read, and dropped by reason


class _Split(NamedTuple):
    """A block's pairs whose item the model trained on. Each of (pairs,)."""

    users: np.ndarray  # hashes
    items: Int64Array
    amounts: np.ndarray
    is_held: np.ndarray
    counts: Counter[str]


def evaluate(
    engine: Engine, stored: StoredRun, events: Table, held_out: Table | None, settings: Settings
) -> dict[str, Any]:
    stage = Stages(engine.driver, engine)
    with stage("read"):
        model = read_model(engine, stored, with_neighbours=False)
        logs = {"events": _read(engine, events, settings)}
        if held_out is None:
            log.info(
                "Holding out a share of --events. "
                "If the model was trained on them, it has seen those."
            )
        else:
            whole = resolve(settings, {"events": dict.fromkeys(_OF_THE_WINDOW)})
            logs["held_out"] = _read(engine, held_out, whole, len(logs["events"].pairs))
        first, *others = (each.pairs for each in logs.values())
        observed = model.catalogue.keys.slice(0, model.catalogue.observed)
        trained = first.runner.share(model.catalogue._replace(keys=observed))
        splits = first.map(lambda *pairs: _split(pairs, trained.value, settings), *others).cached()
        sizes = splits.map(lambda split: split.counts).reduce(Counter.__add__)
    for kind, name in (("history", "events"), ("held", "held-out events")):
        if not sizes[kind]:
            raise InputError(
                f"The model knows no item of the {name}. Give more of them, or check --item-col."
            )
    with stage("score"):
        scores, sums = _scores(model, splits, settings)
    return {
        "model_run_id": stored.summary.run_id,
        "topics": len(stored.summary.alpha),
        **scores["model"],
        "popularity": scores["popularity"],
        "held_out": {
            "source": "split" if held_out is None else "given",
            "pairs_scored": sizes["held"],
            "pairs_with_unseen_item": sizes["held unseen"],
            "users": sums["users"],
            "users_with_no_known_item": sums["users with no known item"],
        },
        "history": {
            "pairs_used": sizes["history"],
            "pairs_with_unseen_item": sizes["history unseen"],
        },
        "rows": {name: each.rows for name, each in logs.items()},
    }


def _read(engine: Engine, table: Table, settings: Settings, blocks: int = 0) -> _Log:
    """Users go by their text without a point, so that they match across tables."""

    def respelt(chunk: tuple[EventRows, Totals]) -> tuple[EventRows, Totals]:
        users = chunk[0].users
        return chunk[0]._replace(users=users._replace(keys=without_point(users.keys))), chunk[1]

    events = read_events(open_events(engine, table, settings), settings)
    events.totals.tally.types["user_id"] = {TEXT}
    events = events._replace(chunks=events.chunks.map(respelt))
    pairs = deal_pairs(engine, events, settings, decay_of(events, settings), blocks).cached()
    counts = pairs.map(pair_counts).reduce(Counter.__add__)
    dropped = accounts.dropped_rows(events, counts)[0]
    if not counts["pairs"]:
        raise accounts.no_usable_rows(events.name, dropped)
    return _Log(pairs, {"read": events.totals.tally.reasons.total(), "dropped": dropped})


def _split(logs: Sequence[Pairs], trained: Catalogue, settings: Settings) -> _Split:
    columns, counts = [], Counter[str]()
    for number, pairs in enumerate(logs):
        users = pairs.user_hashes[owners(pairs.starts)]
        items = trained.numbers(pairs.item_keys)[pairs.items]
        is_held = np.full(len(users), number > 0)
        if len(logs) == 1:
            seeded = mixed(users, settings.training.seed)
            draws = mixed(seeded, hashes(pairs.item_keys)[pairs.items])
            is_held = fractions(draws) < settings.evaluate.held_out
        amounts = pairs.amounts / AMOUNT_UNIT
        for kind, own in (("history", ~is_held & (amounts > 0)), ("held", is_held & (amounts > 0))):
            counts[kind] += int((own & (items >= 0)).sum())
            counts[f"{kind} unseen"] += int((own & (items < 0)).sum())
        is_usable = (amounts > 0) & (items >= 0)
        columns.append([each[is_usable] for each in (users, items, amounts, is_held)])
    users, items, amounts, is_held = map(np.concatenate, zip(*columns, strict=True))
    return _Split(users, items, amounts, is_held, counts)


def _scores(
    model: BlockedModel, splits: Blocks[_Split], settings: Settings
) -> tuple[dict[str, dict[str, Any]], Counter[str]]:
    arrays, tokens, topics = model.summary.arrays, model.catalogue.tokens, len(model.summary.alpha)
    if settings.evaluate.alpha:
        arrays = arrays._replace(alpha=np.full(topics, settings.evaluate.alpha))
    lists = lists_from_blocks(
        model.items.blocks, arrays, coherence.DEPTH, tokens > 0, model.catalogue.id_ranks()
    )
    places = np.arange(coherence.DEPTH)  # Items are numbered from the most popular.
    top = np.vstack(
        [heads(lists, coherence.DEPTH), np.where(places < model.catalogue.observed, places, -1)]
    )
    cap = float(settings.events.max_tokens_per_user)
    evaluator = splits.runner.share(
        Evaluator(arrays, cap, tokens, candidates_of(model, tokens > 0))
    )

    def measure(beside: tuple[_Split, ModelRows]) -> Measures:
        (users, items, amounts, is_held, _), rows = beside
        distinct, user = np.unique(users, return_inverse=True)
        known, held = (
            histories(
                user[own], np.searchsorted(rows.items, items[own]), amounts[own], len(distinct)
            )
            for own in (~is_held, is_held)
        )
        history = user_block(user, items, ~is_held)
        sums = score_block(known, held, rows, evaluator.value)
        return Measures(shared_users(history, top), sums + Counter(with_history=len(history.keys)))

    found = (
        model.items.beside(splits, lambda split: np.unique(split.items))
        .map(measure)
        .reduce(Measures.__add__)
    )
    # The baseline is a model whose topics are all the one list of popular items.
    parts, sums = (np.arange(topics), np.full(topics, topics)), found.sums
    return {
        name: {
            **completion_scores(sums, name),
            **_coherence(found.shared[part], top[part], sums["with_history"]),
        }
        for name, part in zip(CONTENDERS, parts, strict=True)
    }, sums


def _coherence(shared: Int64Array, top: Int64Array, users: int) -> dict[str, Any]:
    umass = {
        str(depth): coherence.mean(coherence.umass(shared, top, depth)) for depth in _UMASS_DEPTHS
    }
    return {
        "umass": umass[str(coherence.TOP)],
        "umass_at": umass,
        "npmi": coherence.mean(coherence.npmi(shared, top, users)),
        "diversity": coherence.diversity(top),
    }
