"""What a `train` run takes from earlier ones: a model to start from, ids, and a bar to clear."""

import contextlib
import itertools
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
from urnlda.pipelines.attempts import Attempt
from urnlda.pipelines.opening import StoredRun, open_run, read_model
from urnlda.publish.gate import HISTORY, why_not_to_start_from
from urnlda.publish.lineage import Named
from urnlda.publish.manifest import Manifest, is_whole
from urnlda.publish.staging import Staging
from urnlda.training.trainer import LastModel

log = logging.getLogger(__name__)

LATEST_RUN = "latest"
_LEAST_OVERLAP = 0.5


class Earlier(NamedTuple):
    previous_run_id: str | None
    history: list[Manifest]  # for the gate: the previous whole run, and those before it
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
            topics = read_table(engine.files(path), path).select(["topic_id", "label"])
    except (InputError, KeyError):
        log.warning("Passing over %s, which cannot be read.", path)
        return {}
    return dict(zip(topics["topic_id"].to_pylist(), topics["label"].to_pylist(), strict=True))


def _replaced(engine: Engine, staging: Staging, catalogue: Catalogue) -> Named | None:
    for path in (staging.run_path, staging.replaced_path):
        with contextlib.suppress(ModelError):  # It is not there, or is replaced for its damage.
            model = read_model(engine, open_run(engine, path, {}), with_neighbours=False)
            return _named(model, catalogue)
    return None


def _next_topic_id(run: StoredRun) -> int:
    return max(run.manifest["next_topic_id"], max(run.summary.topic_ids) + 1)


def _history(staging: Staging, previous: Manifest | None) -> list[Manifest]:
    """From the newest. A run that has lost its manifest has nothing to compare with."""
    runs = (run for run in reversed(staging.folder.runs()) if run["run_id"] != staging.run_id)
    up_to = itertools.dropwhile(
        lambda run: not previous or run["run_id"] != previous["run_id"], runs
    )
    return list(itertools.islice(filter(is_whole, up_to), HISTORY))


def _run_to_start_from(
    run: Attempt, warm_start: str | None, previous: StoredRun | None
) -> StoredRun | None:
    if warm_start != LATEST_RUN:
        return open_run(run.engine, warm_start) if warm_start else None
    if not previous:
        log.info("Starting cold: there is no earlier run to start from.")
    elif is_whole(previous.manifest) and (
        cause := why_not_to_start_from(previous.manifest, run.manifest)
    ):
        log.info("Starting cold: %s %s.", previous.summary.run_id, cause)
        return None
    return previous


def read_earlier(run: Attempt, warm_start: str | None, catalogue: Catalogue) -> Earlier:
    """`warm_start` is a run, an output folder or LATEST_RUN. `catalogue` is the corpus's."""
    engine, staging = run.engine, run.staging
    chosen = staging.previous_run(run.manifest["until"])
    previous = open_run(engine, f"{run.folder.path}/{chosen['run_id']}", chosen) if chosen else None
    start = _run_to_start_from(run, warm_start, previous)
    before = previous or start  # whose topic ids carry on
    needed = {each.path: each for each in (before, start) if each}
    models = {at: read_model(engine, each, with_neighbours=False) for at, each in needed.items()}
    last = _warm_start(models[start.path], catalogue) if start else None
    return Earlier(
        previous_run_id=chosen["run_id"] if chosen else None,
        history=_history(staging, chosen),
        start=last,
        start_run=start if last else None,
        named=_named(models[before.path], catalogue) if before else None,
        labels=_labels(engine, before) if before else {},
        replaced=_replaced(engine, staging, catalogue),
        next_topic_id=_next_topic_id(before) if before else 0,
    )
