"""The topics that the sweeps start from: clusters, an earlier model's, `auto`'s, and seeds.

A topic has no id yet. It goes by its position in the sweeps.

"""

import logging
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.threads import Threads
from urnlda.errors import SettingsError
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import TOPIC_BITS, Cells
from urnlda.model.catalogue import Catalogue
from urnlda.notices import warn
from urnlda.settings import MIN_WARM_SWEEPS, Settings
from urnlda.stored.earlier_models import LEAST_OVERLAP, EarlierModel, EarlierModels
from urnlda.topics.auto.choosing import choose_topics
from urnlda.topics.curation import Curation, TopicEntry
from urnlda.training import warm
from urnlda.training.cold_start import cold_start, cold_sweeps, sampled_counts
from urnlda.training.sampled_log import SampledLog, Samples
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.warm import EarlierCounts, InitialState
from urnlda.values.ids import TEXT

log = logging.getLogger(__name__)


_SEED_BALLS = 16
"""A seed puts so many balls in the topic that it started, for each of its own tokens. With fewer,
an unrelated niche takes the topic over."""

_LEAST_SEED_BALLS = 5

_LEAST_WARM_SWEEPS = 16
_SMALL_LOG = 1_000_000  # tokens, up to which the sweeps are cheap and all are run
_MUCH_CHANGE = 0.1  # of the tokens, from which all the sweeps are run
_USUAL_CHANGE = 0.02  # of the tokens, from which a model moves as far as `warm_blend` lets it
_LEAST_MOVE = 0.1  # of that distance


class InitialTopics(NamedTuple):
    state: InitialState
    curation: Curation  # in which a seeded topic that carries on has its id
    seeded: dict[int, int]  # by a seeded topic's position, the index of its entry in `curation`
    origin: EarlierModel | None  # the model that the sweeps start from


class _TopicsBeforeSeeds(NamedTuple):
    """The topics before any new ones are added for the curation file's seeds."""

    state: InitialState
    carried: dict[int, int]  # by the id of a topic of the origin, its position now


def initial_topics(
    driver: Threads,
    corpus: Corpus,
    samples: Samples,
    earlier: EarlierModels,
    curation: Curation,
    settings: Settings,
) -> InitialTopics:
    """Decide which topics the sweeps start from."""
    origin = earlier.start or _origin_for_curation(earlier, curation)
    if origin:
        curation = curation.with_ids_of(origin.summary.seeded)
        curation.require_apart(origin.summary.background)
    # The origin is blended in after a warm start, and on a rerun, which should change nothing.
    is_blended = bool(earlier.start or (origin and origin.has_same_input))
    if settings.model.topics == "auto":
        sampled = samples.usual
        unseeded = _chosen(
            driver, corpus, sampled, origin, curation, settings, is_blended=is_blended
        )
    elif not origin:
        state = cold_start(driver, corpus, samples, SweepSettings.of(settings), settings.training)
        unseeded = _TopicsBeforeSeeds(state, {})
    else:
        is_rerun = is_blended and not earlier.start
        unseeded = _given(origin, curation, settings, is_blended=is_blended, is_rerun=is_rerun)
    state, seeded = _with_seeds(unseeded, curation, origin, earlier.replaced, corpus.catalogue)
    least = MIN_WARM_SWEEPS if origin or settings.model.topics == "auto" else 1
    sweeps = max(cold_sweeps(settings.training, corpus.sizes.total_tokens), least)
    blend, tokens = settings.training.least_warm_blend, corpus.catalogue.tokens
    if earlier.start:
        sweeps = count_warm_sweeps(settings, tokens, earlier.start)
        # Seeds move a topic though the log is the same.
        blend = blend if len(state.seeds.keys) else warm_blend(settings, tokens, earlier.start)
    state = state._replace(settings=state.settings._replace(sweeps=sweeps, warm_blend=blend))
    return InitialTopics(state, curation, seeded, origin)


def _origin_for_curation(earlier: EarlierModels, curation: Curation) -> EarlierModel | None:
    """Choose the model that a cold start begins from, so that it loses no curated topic.

    None is needed where the cold start would only repeat the run that found those topics.
    """
    model = earlier.replaced or earlier.before or earlier.later
    if not model or curation.is_empty or model.overlap < LEAST_OVERLAP:
        return None
    has_seeds = model.summary.seeded or any(entry.seeds for entry in curation.entries)
    if model.is_found_again and not has_seeds:
        return None
    log.info(f"Starting from the topics of {model.summary.run_id}, so that the curation holds.")
    return model


def _seeded_ids(model: EarlierModel | None) -> set[int]:
    return {each.topic_id for each in model.summary.seeded} if model else set()


def _counts_of(origin: EarlierModel, into: Int64Array) -> EarlierCounts:
    return EarlierCounts(origin.trained.items.blocks, origin.numbers, into)


def _given(
    origin: EarlierModel,
    curation: Curation,
    settings: Settings,
    *,
    is_blended: bool,
    is_rerun: bool,
) -> _TopicsBeforeSeeds:
    """Lay out the number of topics that the user gave. Seeded topics come on top of those."""
    ids, arrays = origin.summary.trained.topic_ids, origin.summary.trained.arrays
    count = settings.model.count + len(_seeded_ids(origin) & {*ids} & {*curation.ids})
    start = warm.Start(arrays, not is_rerun or len(ids) != count, len(ids) * is_blended)
    counts = [_counts_of(origin, np.arange(len(ids)))]
    carried = {each: at for at, each in enumerate(ids)}
    return _TopicsBeforeSeeds(
        InitialState(SweepSettings.of(settings, count), start, counts), carried
    )


def _chosen(
    driver: Threads,
    corpus: Corpus,
    sampled: SampledLog,
    origin: EarlierModel | None,
    curation: Curation,
    settings: Settings,
    *,
    is_blended: bool,
) -> _TopicsBeforeSeeds:
    """Lay out the topics that `auto` finds: those of the origin that last, and then new ones."""
    ids = origin.summary.trained.topic_ids if origin else []
    pinned = [at for at, each in enumerate(ids) if each in curation.kept_ids]
    chosen, sweeps = choose_topics(corpus, sampled, origin, pinned, settings)
    fitted, positions = chosen.fitted, np.arange(sweeps.topics)
    start = warm.Start(
        fitted.topics.arrays,
        blended=chosen.carried * is_blended,
        background=chosen.background,
        is_of_sample=sampled.share < 1 and not origin,
    )
    new = sampled_counts(driver, corpus, sampled, fitted.as_model)
    new = new._replace(into=np.where(positions < chosen.carried, -1, positions))
    counts = [new, _counts_of(origin, chosen.into)] if origin else [new]
    carried = {each: at for each, at in zip(ids, chosen.into.tolist(), strict=True) if at >= 0}
    return _TopicsBeforeSeeds(InitialState(sweeps, start, counts), carried)


def _with_seeds(
    unseeded: _TopicsBeforeSeeds,
    curation: Curation,
    origin: EarlierModel | None,
    replaced: EarlierModel | None,
    catalogue: Catalogue,
) -> tuple[InitialState, dict[int, int]]:
    """Add a topic for each new seeded entry, and keep every curated topic from being closed.

    The second result is `InitialTopics.seeded`.
    """
    (state, carried), entries = unseeded, curation.entries
    seeds = [
        _seed_items(entry, catalogue, curation.path, state.settings.sampler) for entry in entries
    ]
    # A run that is replaced may have started a topic, which its replacement has to start again.
    unstarted = {None, *_seeded_ids(replaced)} - {
        *(origin.summary.trained.topic_ids if origin else ())
    }
    new = [at for at, entry in enumerate(entries) if entry.id in unstarted and len(seeds[at])]
    pinned = tuple(position for each, position in carried.items() if each in curation.kept_ids)
    start, count = (
        state.start._replace(fresh=len(new), pinned=pinned),
        state.settings.topics + len(new),
    )

    curated = {carried[entry.id]: at for at, entry in enumerate(entries) if entry.id in carried}
    seeded = {
        position: at for position, at in curated.items() if entries[at].id in _seeded_ids(origin)
    }
    seeded |= dict(enumerate(new, start.width(count) - len(new)))
    balls = cells.no_cells()
    for position, at in (curated | seeded).items():
        sizes = catalogue.tokens[seeds[at]].clip(_LEAST_SEED_BALLS) * (
            _SEED_BALLS if position in seeded else 1
        )
        balls = cells.add(balls, Cells(seeds[at] << TOPIC_BITS | position, sizes.astype(np.int64)))
    sweeps = state.settings._replace(topics=count)
    return state._replace(settings=sweeps, start=start, seeds=balls), seeded


def _seed_items(entry: TopicEntry, catalogue: Catalogue, path: str, sampler: str) -> Int64Array:
    if entry.seeds and sampler != "urn":
        raise SettingsError(f"{path} has seeds, which need --sampler urn.")
    found = catalogue.numbers(pa.array(entry.seeds, TEXT))
    if absent := [seed for seed, item in zip(entry.seeds, found, strict=True) if item < 0]:
        is_lost = entry.id is None and len(absent) == len(found)
        warn(
            f"{path}: these seeds of {entry.name or entry.id!r} have no events: "
            f"{', '.join(map(repr, absent[:10]))}.{' The topic is not started.' * is_lost}"
        )
    return np.unique(found[found >= 0])


def count_warm_sweeps(settings: Settings, tokens: Int64Array, start: EarlierModel) -> int:
    """Return the sweeps for a log whose items have these `tokens`.

    Sweeps follow what has changed, and average out the sampler's noise. That noise falls with the
    root of the tokens, so a large log that has changed little needs few.
    """
    training, trained = settings.training, start.summary.trained
    usual = training.sweeps_when_warm
    if training.warm_sweeps or training.sweeps:
        return usual
    seeded = len(start.summary.seeded)
    if settings.model.topics not in ("auto", len(trained.topic_ids) - seeded):
        return usual
    share = max(math.sqrt(_SMALL_LOG / tokens.sum()), _change(tokens, start) / _MUCH_CHANGE)
    return int(np.clip(round(usual * share), _LEAST_WARM_SWEEPS, usual))


def warm_blend(settings: Settings, tokens: Int64Array, start: EarlierModel) -> float:
    """Return the last model's share in what is published.

    Where the log has hardly changed, most of what the sweeps find anew is the sampler's noise.
    """
    usual = settings.training.least_warm_blend
    if settings.training.warm_blend is not None or not start.has_same_settings:
        return usual
    return 1 - (1 - usual) * float(np.clip(_change(tokens, start) / _USUAL_CHANGE, _LEAST_MOVE, 1))


def _change(tokens: Int64Array, start: EarlierModel) -> float:
    """Return the tokens that items have gained or lost since `start`, over those that there are."""
    before, is_kept = start.trained.catalogue.tokens, start.numbers >= 0
    gains = tokens.copy()
    gains[start.numbers[is_kept]] -= before[is_kept]
    return float((np.abs(gains).sum() + before[~is_kept].sum()) / tokens.sum())
