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
_SEED_BALLS = 1.0  # for each token that the seed has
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
    ids = summary.trained.topic_ids if summary else []
    pinned = [at for at, each in enumerate(ids) if each in curation.ids]
    is_rerun = (
        origin and origin.run.manifest.get("input_fingerprint") == manifest["input_fingerprint"]
    )
    is_steady = bool(earlier.start or is_rerun)
    into, start, last = np.arange(len(ids)), warm.Start(), []
    if settings.model.topics == "auto":
        assert sampled
        settings, chosen = _choose_topics(inputs, sampled, origin, pinned, settings)
        into, arrays = chosen.into, chosen.fitted.topics.arrays
        start = warm.Start(arrays, blended=chosen.carried * is_steady, background=chosen.background)
        last = [_new_topics(driver, chosen, len(catalogue.tokens), sampled.share)]
    elif summary:
        has_challengers = bool(
            earlier.start or not is_rerun or len(ids) != _width(summary, curation, settings)
        )
        start = warm.Start(summary.trained.arrays, has_challengers, len(ids) * is_steady)
    if origin:
        last.append(LastModel(origin.parts.items.blocks, origin.numbers, into))

    place_of = {each: int(at) for each, at in zip(ids, into, strict=True) if at >= 0}
    seeds = [_seed_items(entry, catalogue, curation.path, settings) for entry in curation.entries]
    was_seeded = {each.topic_id for each in summary.seeded} if summary else set()
    kept = {
        place_of[e.id]: at
        for at, e in enumerate(curation.entries)
        if e.id in was_seeded and e.id in place_of
    }
    fresh = [at for at, entry in enumerate(curation.entries) if entry.id is None and len(seeds[at])]
    start = start._replace(fresh=len(fresh), pinned=tuple(into[pinned].tolist()))
    settings = _sized(
        settings,
        len(fresh) + len(kept) * (manifest["settings"]["model"]["topics"] != "auto"),
        start,
    )
    width = start.width(settings.model.count)
    seeded = kept | dict(enumerate(fresh, width - len(fresh)))
    places = {
        place_of[e.id]: at for at, e in enumerate(curation.entries) if e.id in place_of
    } | seeded
    balls = _seed_balls({place: seeds[at] for place, at in places.items()}, catalogue)
    settings = warm.shortened(settings) if earlier.start else settings
    return Beginning(Opening(settings, start, last, balls), curation, seeded, origin)


def _width(summary: Any, curation: Curation, settings: Settings) -> int:
    return settings.model.count + sum(each.topic_id in curation.ids for each in summary.seeded)


def _sized(settings: Settings, seeded: int, start: warm.Start) -> Settings:
    """Seeded topics come on top of those that were asked for."""
    sweeps = max(settings.training.sweeps, MIN_WARM_SWEEPS if start.last else 1)
    return resolve(
        settings, {"model.topics": settings.model.count + seeded, "training.sweeps": sweeps}
    )


def _guide(
    earlier: Earlier, curation: Curation, manifest: Manifest, catalogue: Catalogue
) -> EarlierModel | None:
    """A cold start could lose the topics that curation speaks of, so it begins from them.

    That is not needed where it would only repeat the run that found them.
    """
    model = earlier.replaced or earlier.before
    if not (model and curation.entries) or overlap(model, catalogue) < LEAST_OVERLAP:
        return None
    then = model.run.manifest
    if is_whole(then) and not any(entry.seeds for entry in curation.entries):
        was_cold = not (
            then["warm_start_run_id"] or then.get("guided_by_run_id") or model.run.summary.seeded
        )
        rules = (
            settings_of(each).shaping() | {"topics": None, "recommend": None}
            for each in (then, manifest)
        )
        is_same = then["input_fingerprint"] == manifest["input_fingerprint"] and next(
            rules
        ) == next(rules)
        if was_cold and is_same and then["urnlda_version"] == manifest["urnlda_version"]:
            return None
    log.info(f"Starting from the topics of {model.run.summary.run_id}, so that the curation holds.")
    return model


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


def _seed_balls(seeds: dict[int, Int64Array], catalogue: Catalogue) -> Cells:
    summed = cells.no_cells()
    for place, items in seeds.items():
        balls = np.maximum(_SEED_BALLS * catalogue.tokens[items], _LEAST_SEED_BALLS)
        summed = cells.add(summed, Cells(items << TOPIC_BITS | place, balls.astype(np.int64)))
    return summed
