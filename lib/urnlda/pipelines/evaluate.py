"""The `evaluate` job."""

import logging
from collections import Counter
from typing import Any

from urnlda.accounts import input_accounts
from urnlda.corpus.pairs import Pairs, decay_of
from urnlda.corpus.tokens import pair_counts
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import InputError
from urnlda.evaluation.model_scores import model_scores, split_pairs
from urnlda.inputs.events import EventRows, EventTotals, open_events, read_events
from urnlda.inputs.sources import Table
from urnlda.pipelines.reading import partition_pairs
from urnlda.settings import Settings, resolve
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.reader import StoredRun, read_model
from urnlda.values.ids import TEXT, without_point

log = logging.getLogger(__name__)

_OF_THE_WINDOW = ("since", "until", "half_life_days")


def evaluate(
    engine: Engine, stored: StoredRun, events: Table, held_out: Table | None, settings: Settings
) -> dict[str, Any]:
    stage = Stages(engine.driver, engine)
    with stage("read"):
        model = read_model(engine, stored).published()
        history, own_rows = _read(engine, events, model, settings)
        others, rows = [], {"events": own_rows}
        if held_out is None:
            log.info(
                "Holding out a share of --events. "
                "If the model was trained on them, it has seen those."
            )
        else:
            whole = resolve(settings, {"events": dict.fromkeys(_OF_THE_WINDOW)})
            held, rows["held_out"] = _read(engine, held_out, model, whole, len(history))
            others.append(held)
        observed = model.catalogue.keys.slice(0, model.catalogue.observed)
        trained = history.runner.share(model.catalogue._replace(keys=observed))
        splits = history.map(
            lambda *pairs: split_pairs(pairs, trained.value, settings), *others
        ).cached()
        sizes = splits.map(lambda split: split.counts).reduce(Counter.__add__)
    for kind, name in (("history", "events"), ("held", "held-out events")):
        if not sizes[kind]:
            raise InputError(
                f"The model knows no item of the {name}. Give more of them, or check --item-col."
            )
    with stage("score"):
        scores, sums = model_scores(model, splits, settings)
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
        "rows": rows,
    }


def _read(
    engine: Engine, table: Table, model: BlockedModel, settings: Settings, blocks: int = 0
) -> tuple[Blocks[Pairs], dict[str, Any]]:
    """Read a log, and count its rows. Users' ids lose any point, to match across tables."""

    def respelt(chunk: tuple[EventRows, EventTotals]) -> tuple[EventRows, EventTotals]:
        users = chunk[0].users
        return chunk[0]._replace(users=users._replace(keys=without_point(users.keys))), chunk[1]

    opened = open_events(engine, table, settings, model.summary.events)
    events = read_events(opened._replace(levels=model.levels), settings)
    events.totals.tally.types["user_id"] = {TEXT}
    events = events._replace(chunks=events.chunks.map(respelt))
    pairs = partition_pairs(engine, events, settings, decay_of(events, settings), blocks).cached()
    counts = pairs.map(pair_counts).reduce(Counter.__add__)
    dropped = input_accounts.dropped_rows(events, counts)[0]
    if not counts["pairs"]:
        raise input_accounts.no_usable_rows(events.name, dropped)
    return pairs, {"read": events.totals.tally.reasons.total(), "dropped": dropped}
