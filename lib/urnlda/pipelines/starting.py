"""What the sweeps start from: nothing, an earlier model, the search of `auto`, and seeds."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Runner
from urnlda.errors import SettingsError
from urnlda.evaluation.selection import Chosen, Search
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import TOPIC_BITS, Cells
from urnlda.model.catalogue import Catalogue
from urnlda.model.ids import TEXT
from urnlda.model.item_blocks import ModelRows
from urnlda.pipelines.earlier import LEAST_OVERLAP, Earlier, EarlierModel, overlap
from urnlda.pipelines.reading import Inputs
from urnlda.pipelines.sampling import Sampled
from urnlda.publish.manifest import Manifest, is_whole, settings_of
from urnlda.settings import MIN_WARM_SWEEPS, Settings, resolve
from urnlda.topics.curation import Curation, Entry
from urnlda.training import warm
from urnlda.training.in_memory import Last, Tokens
from urnlda.training.trainer import LastModel, Opening

log = logging.getLogger(__name__)

_HELD_OUT = 0.1
_AUTO_BETA, _AUTO_ALPHA, _TOKENS_PER_ALPHA = 0.001, 0.1, 4
_SEED_BALLS = 16
"""For each token of a seed that started its topic. With fewer, an unrelated niche takes it over."""
_LEAST_SEED_BALLS = 5


class Beginning(NamedTuple):
    """Topics go by their places in the sweeps."""

    opening: Opening
    curation: Curation  # in which a seeded topic that carries on has its id
    seeded: dict[int, int]  # for each topic that a curation file started, its entry's place
    origin: EarlierModel | None


def begin(
    driver: Runner,
    inputs: Inputs,
    sampled: Sampled | None,
    earlier: Earlier,
    curation: Curation,
    manifest: Manifest,
    settings: Settings,
) -> Beginning:
    """`manifest` is this run's, so far."""
    catalogue = inputs.corpus.catalogue
    origin = earlier.start or _guide(earlier, curation, manifest, catalogue)
    summary = origin.run.summary if origin else None
    curation = curation.with_ids_of(summary.seeded if summary else ())
    curation.require_apart(summary.background if summary else None)
    ids = summary.trained.topic_ids if summary else []
    was_seeded = {each.topic_id for each in summary.seeded} if summary else set()
    pinned = [at for at, each in enumerate(ids) if each in curation.ids]
    then = origin.run.manifest.get("input_fingerprint") if origin else None
    is_rerun = not earlier.start and then == manifest["input_fingerprint"]
    is_steady = bool(earlier.start or is_rerun)

    into, start, last = np.arange(len(ids)), warm.Start(), []
    if settings.model.topics == "auto":
        assert sampled
        settings, chosen = _choose_topics(inputs, sampled, origin, pinned, settings)
        into, arrays, count = chosen.into, chosen.fitted.topics.arrays, settings.model.count
        start = warm.Start(arrays, blended=chosen.carried * is_steady, background=chosen.background)
        last = [_new_topics(driver, chosen, len(catalogue.tokens), sampled.share)]
    else:
        # Seeded topics come on top of those that were asked for.
        count = settings.model.count + len(was_seeded & {*ids} & {*curation.ids})
        if summary:
            has_challengers = not is_rerun or len(ids) != count
            start = warm.Start(summary.trained.arrays, has_challengers, len(ids) * is_steady)
    if origin:
        last.append(LastModel(origin.parts.items.blocks, origin.numbers, into))

    seeds = [_seed_items(entry, catalogue, curation.path, settings) for entry in curation.entries]
    # A run that is replaced may have started a topic, which its replacement has to start again.
    again = (
        {each.topic_id for each in earlier.replaced.run.summary.seeded} if earlier.replaced else ()
    )
    unstarted = {None, *again} - {*ids}
    fresh = [at for at, e in enumerate(curation.entries) if e.id in unstarted and len(seeds[at])]
    start = start._replace(fresh=len(fresh), pinned=tuple(into[pinned].tolist()))
    sweeps = max(settings.training.sweeps, MIN_WARM_SWEEPS if start.last else 1)
    settings = resolve(settings, {"model.topics": count + len(fresh), "training.sweeps": sweeps})
    carried = _entries_by_place(curation, ids, into)
    started = dict(enumerate(fresh, start.width(settings.model.count) - len(fresh)))
    kept = {place: at for place, at in carried.items() if curation.entries[at].id in was_seeded}
    by_place = {place: seeds[at] for place, at in (carried | started).items()}
    balls = _seed_balls(by_place, {*kept, *started}, catalogue)
    settings = warm.shortened(settings) if earlier.start else settings
    return Beginning(Opening(settings, start, last, balls), curation, kept | started, origin)


def _entries_by_place(curation: Curation, ids: Sequence[int], into: Int64Array) -> dict[int, int]:
    """For each topic of the sweeps that carries on one with an entry, that entry's place."""
    place_of = {each: int(at) for each, at in zip(ids, into, strict=True) if at >= 0}
    entries = enumerate(curation.entries)
    return {place_of[each.id]: at for at, each in entries if each.id in place_of}


def _guide(
    earlier: Earlier, curation: Curation, manifest: Manifest, catalogue: Catalogue
) -> EarlierModel | None:
    """A cold start could lose the topics that curation speaks of, so it begins from them.

    That is not needed where it would only repeat the run that found them.
    """
    model = earlier.replaced or earlier.before
    if not (model and curation.entries) or overlap(model, catalogue) < LEAST_OVERLAP:
        return None
    has_seeds = model.run.summary.seeded or any(entry.seeds for entry in curation.entries)
    if not has_seeds and _would_repeat(model.run.manifest, manifest):
        return None
    log.info(f"Starting from the topics of {model.run.summary.run_id}, so that the curation holds.")
    return model


def _would_repeat(then: Manifest, now: Manifest) -> bool:
    def facts(run: Manifest) -> tuple[object, ...]:
        rules = settings_of(run).shaping() | {"topics": None, "recommend": None}
        return run["input_fingerprint"], run["urnlda_version"], rules

    was_warm = then.get("warm_start_run_id") or then.get("guided_by_run_id")
    return is_whole(then) and not was_warm and facts(then) == facts(now)


def _choose_topics(
    inputs: Inputs,
    sampled: Sampled,
    origin: EarlierModel | None,
    pinned: Sequence[int],
    settings: Settings,
) -> tuple[Settings, Chosen]:
    log.info("Choosing the number of topics.")
    pairs = sampled.pairs.take(np.flatnonzero(sampled.pairs.tokens))
    tokens = Tokens(pairs.users, pairs.items, pairs.tokens)
    is_held = pairs.draws(settings.training.seed) < _HELD_OUT
    usual: dict[str, Any] = {"model.beta": _AUTO_BETA}
    usual["model.min_count"] = min(
        settings.model.min_count, 5 * resolve(usual, settings).model.beta
    )
    length = inputs.corpus.sizes.total_tokens / inputs.corpus.counts["users"]
    usual["model.alpha_sum"] = min(settings.model.alpha_sum, length / _TOKENS_PER_ALPHA)
    search = Search(
        tokens,
        is_held,
        sampled.links,
        resolve({"model.alpha_sum": usual["model.alpha_sum"]}, settings),
    )
    if origin:
        summary = origin.run.summary
        ids = summary.trained.topic_ids
        background = ids.index(summary.background) if summary.background in ids else -1
        chosen = search.from_last(_on_sample(origin, sampled), background, pinned)
    else:
        chosen = search.from_nothing()
    count = len(chosen.fitted.topics.share)
    usual["model.alpha_sum"] = min(_AUTO_ALPHA * count, length / _TOKENS_PER_ALPHA)
    return resolve(usual, settings, {"model.topics": count}), chosen


def _on_sample(origin: EarlierModel, sampled: Sampled) -> Last:
    rows = origin.parts.items.rows_of(np.flatnonzero(np.isin(origin.numbers, sampled.pairs.items)))
    counts = rows.topics._replace(counts=rows.topics.counts * np.float32(sampled.share))
    return Last(origin.numbers[rows.items], counts, origin.run.summary.trained.arrays)


def _new_topics(driver: Runner, chosen: Chosen, items: int, share: float) -> LastModel:
    """Those that the search found, and no earlier model has."""
    fitted, places = chosen.fitted, np.arange(len(chosen.fitted.topics.share))
    rows = driver.blocks([ModelRows.of_topics(fitted.items, fitted.rows)])
    return LastModel(
        rows, np.arange(items), np.where(places < chosen.carried, -1, places), 1 / share
    )


def _seed_items(entry: Entry, catalogue: Catalogue, path: str, settings: Settings) -> Int64Array:
    if entry.seeds and settings.training.sampler != "urn":
        raise SettingsError(f"{path} has seeds, which need --sampler urn.")
    found = catalogue.numbers(pa.array(entry.seeds, TEXT))
    if absent := [seed for seed, item in zip(entry.seeds, found, strict=True) if item < 0]:
        is_lost = entry.id is None and len(absent) == len(found)
        log.warning(
            f"{path}: these seeds of {entry.name or entry.id!r} have no events: "
            f"{', '.join(map(repr, absent[:10]))}.{' The topic is not started.' * is_lost}"
        )
    return np.unique(found[found >= 0])


def _seed_balls(seeds: dict[int, Int64Array], seeded: set[int], catalogue: Catalogue) -> Cells:
    summed = cells.no_cells()
    for place, items in seeds.items():
        balls = catalogue.tokens[items].clip(_LEAST_SEED_BALLS) * (
            _SEED_BALLS if place in seeded else 1
        )
        summed = cells.add(summed, Cells(items << TOPIC_BITS | place, balls.astype(np.int64)))
    return summed
