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
from urnlda.model.summary import TopicNumbers
from urnlda.pipelines.attempts import Attempt
from urnlda.pipelines.opening import StoredRun, open_run, read_parts
from urnlda.publish.gate import HISTORY, why_not_to_start_from
from urnlda.publish.lineage import Named
from urnlda.publish.manifest import Manifest, is_whole
from urnlda.publish.staging import Staging

log = logging.getLogger(__name__)

LATEST_RUN = "latest"
LEAST_OVERLAP = 0.5


class EarlierModel(NamedTuple):
    run: StoredRun
    parts: BlockedModel  # with its topics as they were trained
    numbers: Int64Array  # (its items,) what this run calls each, or -1

    def named(self, items: ItemBlocks, topics: TopicNumbers, known: int) -> Named:
        """Items that this run lacks come after its `known` ones."""
        lists = top_items(items, topics.arrays, self.parts.catalogue)
        found = self.numbers[lists.items]
        return Named(
            lists._replace(items=np.where(found < 0, lists.items + known, found)), topics.topic_ids
        )


class Earlier(NamedTuple):
    previous_run_id: str | None
    history: list[Manifest]  # for the gate: the previous whole run, and those before it
    start: EarlierModel | None  # for a warm start
    before: EarlierModel | None  # whose topic ids carry on
    replaced: EarlierModel | None  # that of the run which this one replaces
    labels: dict[int, str]  # of the topics `before`
    next_topic_id: int

    @property
    def models(self) -> list[EarlierModel]:
        return [each for each in (self.before, self.replaced) if each]


def top_items(items: ItemBlocks, arrays: TopicArrays, catalogue: Catalogue) -> TopLists:
    """What topics are compared and described by."""
    return lists_from_blocks(
        items.blocks, arrays, DEPTH, catalogue.tokens > 0, catalogue.id_ranks()
    )


def _read(engine: Engine, run: StoredRun, catalogue: Catalogue) -> EarlierModel:
    model = read_parts(engine, run)
    found = np.where(model.catalogue.tokens > 0, catalogue.numbers(model.catalogue.keys), -1)
    # The model may have had both spellings of an id, of which the catalogue has one.
    is_first = np.zeros(len(found), bool)
    is_first[np.unique(found, return_index=True)[1]] = True
    return EarlierModel(run, model, np.where(is_first, found, -1))


def overlap(model: EarlierModel, catalogue: Catalogue) -> float:
    """The share of this run's tokens whose item the model knows."""
    return float(catalogue.tokens[model.numbers[model.numbers >= 0]].sum() / catalogue.tokens.sum())


def _warm_start(model: EarlierModel, catalogue: Catalogue) -> EarlierModel | None:
    """None if the model knows too little of the corpus to be of help."""
    share, run_id = overlap(model, catalogue), model.run.summary.run_id
    if share < LEAST_OVERLAP:
        log.info(f"Starting cold: {run_id} knows the items of only {share:.0%} of the tokens.")
        return None
    log.info(f"Starting warm from {run_id}, which knows the items of {share:.1%} of the tokens.")
    return model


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


def _replaced(engine: Engine, staging: Staging, catalogue: Catalogue) -> EarlierModel | None:
    manifests: tuple[Manifest | None, ...] = None, {}  # Its own, or none if that is damaged.
    for path, manifest in itertools.product((staging.run_path, staging.replaced_path), manifests):
        with contextlib.suppress(ModelError):  # It is not there, or is replaced for its damage.
            return _read(engine, open_run(engine, path, manifest), catalogue)
    return None


def _next_topic_id(run: StoredRun) -> int:
    return max(run.manifest["next_topic_id"], max(run.summary.topic_ids) + 1)


def _history(staging: Staging, previous: Manifest | None) -> list[Manifest]:
    """From the newest. A run that has lost its manifest has nothing to compare with."""
    runs = (run for run in reversed(staging.folder.runs()) if run["run_id"] != staging.run_id)
    up_to = itertools.dropwhile(
        lambda run: not previous or run["run_id"] != previous["run_id"], runs
    )
    return list(itertools.islice(filter(is_whole, map(staging.folder.in_full, up_to)), HISTORY))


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
    models = {at: _read(engine, each, catalogue) for at, each in needed.items()}
    return Earlier(
        previous_run_id=chosen["run_id"] if chosen else None,
        history=_history(staging, chosen),
        start=_warm_start(models[start.path], catalogue) if start else None,
        before=models[before.path] if before else None,
        replaced=_replaced(engine, staging, catalogue),
        labels=_labels(engine, before) if before else {},
        next_topic_id=max(run.folder.next_topic_id(), _next_topic_id(before) if before else 0),
    )
