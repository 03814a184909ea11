"""The graph that a run makes for itself, when it has a catalogue and no `--edges`."""

import logging
from collections.abc import Sequence

import pyarrow as pa

from urnlda.dataflow.engine import Engine
from urnlda.errors import InputError
from urnlda.graph.building import from_items
from urnlda.graph.matching import Graph, read_graph
from urnlda.inputs.edges import open_edges
from urnlda.inputs.faults import KEPT
from urnlda.inputs.items import ItemTitles
from urnlda.inputs.sources import Table
from urnlda.model.catalogue import Catalogue
from urnlda.settings import Settings

log = logging.getLogger(__name__)

_MOST_ITEMS = 200_000  # A larger catalogue would cost every night minutes.


def catalogue_graph(
    engine: Engine,
    table: Table,
    listed: ItemTitles,
    trained: Catalogue,
    excluded: pa.Array | None,
    before: Sequence[str],
    settings: Settings,
) -> Graph | None:
    """Link the items by their categories and descriptions, or else by their titles.

    The columns that the previous run took, `before`, are kept to while the catalogue has any.
    """
    title, categories, texts = listed.describing
    kept = [each for each in before if each in (title, *categories, *texts)]
    if not (names := kept or [*categories, *texts] or ([title] if title else [])):
        return None
    if len(listed.keys) > _MOST_ITEMS:
        log.info(f"No graph is made of over {_MOST_ITEMS:,} items. Make one with build-graph.")
        return None
    log.info(f"Making a graph from the catalogue's {', '.join(map(repr, names))}.")
    try:
        edges = open_edges(
            engine, from_items(engine, table, "text", names, settings, trained), Settings()
        )
        graph = read_graph([edges], trained, excluded, listed.levels, settings)
    except InputError as error:
        log.info(f"  The run goes on without a graph. {error}")
        return None
    return graph._replace(columns=names) if graph.tally.reasons[KEPT] else None
