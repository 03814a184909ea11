"""What a `train` run takes from earlier ones: a model to start from, ids, and a bar to clear."""

import contextlib
import logging
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import reading
from urnlda.dataflow.parquet import read_table
from urnlda.errors import InputError, ModelError
from urnlda.evaluation.diagnostics import DEPTH
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import TopicArrays
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import BlockedModel, ItemBlocks
from urnlda.model.rankings import TopLists, lists_from_blocks
from urnlda.pipelines.opening import StoredRun, open_run, read_model
from urnlda.publish.lineage import Named
from urnlda.publish.manifest import Manifest, is_whole
from urnlda.publish.staging import Staging
from urnlda.training.trainer import LastModel

log = logging.getLogger(__name__)

LATEST_RUN = "latest"
_LEAST_OVERLAP = 0.5


class Earlier(NamedTuple):
    previous_run_id: str | None
    compared: list[Manifest]  # for the gate: the previous whole run, and the one before it
    start: LastModel | None  # for a warm start
    start_run: StoredRun | None  # and where that came from
    named: Named | None  # the topics whose ids carry on
    labels: dict[int, str]  # and their labels
    replaced: Named | None  # the topics of the run that this one replaces
    next_topic_id: int


def top_items(items: ItemBlocks, arrays: TopicArrays, catalogue: Catalogue) -> TopLists:
    """What topics are compared and described by."""
    return lists_from_blocks(
        items.blocks, arrays, DEPTH, catalogue.tokens > 0, catalogue.id_ranks()
    )


def _numbers(model: BlockedModel, catalogue: Catalogue) -> Int64Array:
    """What `catalogue` calls each of the model's training items, or -1."""
    found = np.where(model.catalogue.tokens > 0, catalogue.numbers(model.catalogue.keys), -1)
    # The model may have had both spellings of an id, of which the catalogue has one.
    is_first = np.zeros(len(found), bool)
    is_first[np.unique(found, return_index=True)[1]] = True
    return np.where(is_first, found, -1)


def _named(model: BlockedModel, catalogue: Catalogue) -> Named:
    """Items that the catalogue lacks come after all of its own."""
    lists = top_items(model.items, model.summary.arrays, model.catalogue)
    found = _numbers(model, catalogue)[lists.items]
    items = np.where(found < 0, lists.items + len(catalogue.tokens), found)
    return Named(lists._replace(items=items), model.summary.topic_ids)


def _warm_start(model: BlockedModel, catalogue: Catalogue) -> LastModel | None:
    """None if the model knows too little of the corpus to be of help."""
    numbers, run_id = _numbers(model, catalogue), model.summary.run_id
    overlap = catalogue.tokens[numbers[numbers >= 0]].sum() / catalogue.tokens.sum()
    if overlap < _LEAST_OVERLAP:
        log.info(f"Starting cold: {run_id} knows the items of only {overlap:.0%} of the tokens.")
        return None
    log.info(f"Starting warm from {run_id}, which knows the items of {overlap:.1%} of the tokens.")
    return LastModel(model.items.blocks, numbers, model.summary.arrays)


def _labels(engine: Engine, run: StoredRun) -> dict[int, str]:
    """They only name the topics that end, on the page, so a run can do without them."""
    path = f"{run.path}/topics"
    try:
        with reading(path):
            topics = read_table(engine.files(path), path)
    except InputError:
        log.warning("Passing over %s, which cannot be read.", path)
        return {}
    return dict(zip(topics["topic_id"].to_pylist(), topics["label"].to_pylist(), strict=True))


def _replaced(engine: Engine, staging: Staging, catalogue: Catalogue) -> Named | None:
    for path in (staging.run_path, staging.replaced_path):
        with contextlib.suppress(ModelError):  # It is not there, or is replaced for its damage.
            return _named(
                read_model(engine, open_run(engine, path, {}), with_neighbours=False), catalogue
            )
    return None


def read_earlier(
    engine: Engine,
    staging: Staging,
    until: str | None,
    warm_start: str | None,
    catalogue: Catalogue,
) -> Earlier:
    """`warm_start` is a run, an output folder or LATEST_RUN. `catalogue` is the corpus's."""
    folder, chosen = staging.folder, staging.previous_run(until)
    previous = chosen and open_run(engine, f"{folder.path}/{chosen['run_id']}", chosen)
    start = open_run(engine, warm_start) if warm_start and warm_start != LATEST_RUN else None
    if warm_start == LATEST_RUN and not (start := previous or None):
        log.info("Starting cold: there is no earlier run to start from.")
    before, runs = previous or start, folder.runs()
    paths = {each.path: each for each in (before, start) if each}
    models = {path: read_model(engine, run, with_neighbours=False) for path, run in paths.items()}
    ids = [each["run_id"] for each in runs]
    up_to = runs[: ids.index(chosen["run_id"]) + 1] if chosen and chosen["run_id"] in ids else []
    compared = [
        each for each in reversed(up_to) if is_whole(each) and each["run_id"] != staging.run_id
    ]
    last = _warm_start(models[start.path], catalogue) if start else None
    return Earlier(
        chosen["run_id"] if chosen else None,
        compared[:2],
        last,
        start if last else None,
        _named(models[before.path], catalogue) if before else None,
        _labels(engine, before) if before else {},
        _replaced(engine, staging, catalogue),
        max(before.manifest.get("next_topic_id", 0), max(before.summary.topic_ids) + 1)
        if before
        else 0,
    )
