"""Ways to see what a job makes of a log, with no training."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from urnlda.accounts.input_accounts import events_account
from urnlda.corpus.pairs import decay_of
from urnlda.corpus.tokens import pair_counts
from urnlda.engines.local import LocalEngine
from urnlda.inputs.events import open_events, read_events
from urnlda.pipelines.reading import partition_pairs
from urnlda.settings import resolve
from urnlda.values.pair_sums import AMOUNT_UNIT


class Log(NamedTuple):
    rows: list  # (user, item, weight) for each row that is counted, in order
    micros: list  # their times, in order of time
    titles: dict
    tokens: dict  # by (user, item), for each pair that has any
    account: dict

    @property
    def dropped(self):
        return self.account["rows_dropped"]


def read_log(table, settings=None, **events):
    chosen, rows, micros, tokens = resolve(settings, {"events": events}), [], [], {}
    with LocalEngine(1) as engine:
        read = read_events(open_events(engine, table, chosen), chosen)
        chunks = [chunk for chunk, _ in read.chunks.collect()]
        blocks = partition_pairs(engine, read, chosen, decay_of(read, chosen), 2).collect()
    for chunk in chunks:
        chunk, ids_of_both = chunk.columns, chunk[:2]
        some = chunk.is_counted
        users, items = (ids.keys.take(ids.codes[some]).to_pylist() for ids in ids_of_both)
        weights = np.ones(len(users)) if chunk.weights is None else chunk.weights[some]
        rows += zip(users, items, weights.tolist(), strict=True)
        micros += [] if chunk.micros is None else chunk.micros[some].tolist()
    for pairs in blocks:
        users = np.repeat(pairs.user_keys.to_pylist(), np.diff(pairs.starts)).tolist()
        keys = zip(users, pairs.item_keys.take(pairs.items).to_pylist(), strict=True)
        tokens |= {key: n / AMOUNT_UNIT for key, n in zip(keys, pairs.amounts, strict=True) if n}
    found = read.totals.titles and read.totals.titles.commonest()
    titles = found and dict(zip(found.keys.to_pylist(), found.texts.to_pylist(), strict=True))
    account = events_account(read, sum(map(pair_counts, blocks), Counter()))
    return Log(sorted(rows), sorted(micros), titles or {}, tokens, account)


def saved(folder, content, name="events.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
