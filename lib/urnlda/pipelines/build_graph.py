"""The `build-graph` job."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from urnlda.corpus.numbered import sample_share, training_blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.graph.building import edge_table, from_items, require_free, require_room, write_graph
from urnlda.inputs.sources import Table
from urnlda.kernels.keys import owners
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.recommend.item_neighbours import LEAST_SHARED_USERS, as_shares, cooccurrence_neighbours
from urnlda.settings import Settings


def build_graph(
    engine: Engine, table: Table, kind: str, columns: Sequence[str], output: str, settings: Settings
) -> None:
    """Write a graph from the events in `table`, or from these `columns` of a catalogue."""
    files = engine.files(output)
    require_free(files, output)
    with Stages(engine.driver, engine)("search"):
        if kind == "events":
            edges = _from_events(engine, table, settings)
        else:
            edges = from_items(engine, table, kind, columns, settings)
    write_graph(files, edges, output)


def _from_events(engine: Engine, table: Table, settings: Settings) -> pa.Table:
    corpus, own = read_inputs(engine, Sources(table), settings).corpus, settings.build
    items, tokens = corpus.sizes.total_items, corpus.sizes.total_tokens
    require_room(items)
    share, bounds = sample_share(tokens, own.max_tokens, "build.max_tokens"), np.array([0, items])
    # An edge that one user alone has made would tell which items that user has.
    least_users = 1 if settings.events.min_users_per_item == 1 else LEAST_SHARED_USERS
    ((rows, _),) = cooccurrence_neighbours(
        training_blocks(corpus), tokens, share, bounds, (own.neighbours, 0), least_users
    ).collect()
    return edge_table(
        corpus.catalogue.ids(), owners(rows.starts), rows.items, as_shares(rows).weights
    )
