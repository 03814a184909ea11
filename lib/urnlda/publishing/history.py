"""What a `train` run takes from earlier ones: a model to start from, ids, and a bar to clear."""

import contextlib
import itertools
import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import NamedTuple, cast

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import reading
from urnlda.dataflow.parquet import read_table
from urnlda.errors import InputError, ModelError
from urnlda.gate.run_figures import RunFigures
from urnlda.gate.verdict import HISTORY
from urnlda.notices import warn
from urnlda.publishing.attempt import Attempt
from urnlda.publishing.folder import EARLIER_RUNS, THEME_IDS, TOPIC_IDS, Folder
from urnlda.publishing.staging import Staging
from urnlda.settings import Settings
from urnlda.stored.earlier_models import LEAST_OVERLAP, EarlierModel, EarlierModels, matched_numbers
from urnlda.stored.manifest import EventsAccount, Manifest, is_whole, settings_of, window_of
from urnlda.stored.reader import StoredRun, open_run, read_model

log = logging.getLogger(__name__)


LATEST_RUN = "latest"


class History(NamedTuple):
    """What a run knows of the earlier runs."""

    previous_run_id: str | None
    manifests: list[Manifest]  # for the gate: the previous whole run's, and those before it
    models: EarlierModels
    labels: dict[int, str]  # of the topics of `models.before`
    followed: list[Manifest]  # the previous whole run's, or else that of the warm start


def read_history(
    run: Attempt, warm_start: str | None, corpus: Corpus, request: Manifest
) -> History:
    """Read the earlier runs. `warm_start` is a run, an output folder or LATEST_RUN."""
    engine, staging = run.engine, run.staging

    def read(stored: StoredRun) -> EarlierModel:
        return _earlier_model(engine, stored, corpus, request, run.settings)

    chosen = staging.previous_run(window_of(run.settings)[1])
    previous = run.folder.open(engine, chosen) if chosen else None
    start = _run_to_start_from(engine, warm_start, previous, request["events"])
    before = previous or start  # whose topic ids carry on
    newest = _newest_if_another(run, chosen)
    is_held_to = run.settings.topics.curation or run.settings.recommend.rules
    later = newest if is_held_to else None
    needed = {each.path: each for each in (before, start, later) if each}
    by_path = {path: read(each) for path, each in needed.items()}
    next_ids = run.folder.next_ids()
    models = EarlierModels(
        start=_if_it_knows_enough(by_path[start.path]) if start else None,
        before=by_path[before.path] if before else None,
        replaced=_replaced(engine, staging, read),
        later=by_path[later.path] if later else None,
        next_topic_id=max(next_ids[TOPIC_IDS], _next_topic_id(before) if before else 0),
    )
    # A manifest of an earlier format does not have its theme ids, and its model does.
    summaries = [each.summary for each in (*models.with_ids, newest) if each]
    issued = (each.next_theme_id for each in summaries)
    models = models._replace(next_theme_id=max([next_ids[THEME_IDS], *issued]))
    labels = _labels(engine, before) if before and not by_path[before.path].may_name_a_user else {}
    manifests = _manifests(staging, chosen)
    followed = manifests[:1] or ([start.manifest] if start else [])
    return History(chosen, manifests, models, labels, followed)


def earlier_liked_from(run: Attempt, warm_start: str | None) -> float | None:
    """Return the `liked_from` of the run that this one follows, if it read the same column."""
    manifests = _manifests(run.staging, run.staging.previous_run(window_of(run.settings)[1]))
    if not manifests and warm_start and warm_start != LATEST_RUN:
        manifests = [open_run(run.engine, warm_start).manifest]
    if (
        not manifests
        or settings_of(manifests[0]).events.rating_col != run.settings.events.rating_col
    ):
        return None
    return manifests[0]["events"].get("liked_from")


def keep_for_later_gates(run: Attempt, history: History) -> None:
    """Put in the draft the manifests that retention would remove while the gate needs them."""
    if history.manifests and 0 < run.settings.output.keep_runs < HISTORY:
        run.staging.write_document(EARLIER_RUNS, {"runs": history.manifests[: HISTORY - 1]})


def _newest_if_another(run: Attempt, previous: str | None) -> StoredRun | None:
    """Open the folder's latest run, unless it is the previous run or this one, or is damaged."""
    latest = run.folder.latest()
    if latest and latest["run_id"] not in (run.staging.run_id, previous):
        with contextlib.suppress(ModelError):
            return run.folder.open(run.engine, latest["run_id"])
    return None


def _earlier_model(
    engine: Engine, run: StoredRun, corpus: Corpus, request: Manifest, settings: Settings
) -> EarlierModel:
    model, then = read_model(engine, run), run.manifest
    catalogue = corpus.catalogue
    numbers = matched_numbers(model.catalogue, catalogue)
    overlap = float(catalogue.tokens[numbers[numbers >= 0]].sum() / catalogue.tokens.sum())
    has_same_input = then.get("input_fingerprint") == request["input_fingerprint"]
    is_found_again = has_same_input and _began_cold_with(then, settings)
    is_alike = is_whole(then) and ("edges" in then) == ("edges" in request)
    is_alike = is_alike and _of_model(settings_of(then)) == _of_model(settings)
    kept_all = run.summary.events.min_users_per_item == 1
    may_name_a_user = kept_all and len(corpus.personal) > 0
    return EarlierModel(
        model,
        numbers,
        overlap,
        run.identity,
        has_same_input,
        is_found_again,
        is_alike,
        may_name_a_user,
    )


def _of_model(settings: Settings) -> object:
    return settings.model.model_dump(), settings.graph.model_dump()


def _began_cold_with(then: Manifest, settings: Settings) -> bool:
    """Tell whether a run started from nothing, in this version and with the same sweeps."""

    def of_sweeps(own: Settings) -> object:
        return own.shaping() | {"topics": None, "recommend": None}

    if then.get("warm_start_run_id") or then.get("guided_by_run_id") or not is_whole(then):
        return False
    is_same_version = then["urnlda_version"] == version("urnlda")
    return is_same_version and of_sweeps(settings_of(then)) == of_sweeps(settings)


def _run_to_start_from(
    engine: Engine, warm_start: str | None, previous: StoredRun | None, events: EventsAccount
) -> StoredRun | None:
    if warm_start != LATEST_RUN:
        return open_run(engine, warm_start) if warm_start else None
    if not previous:
        log.info("Starting cold: there is no earlier run to start from.")
    elif is_whole(previous.manifest) and (
        cause := RunFigures.of(previous.manifest).why_not_a_start(events)
    ):
        log.info("Starting cold: %s %s.", previous.summary.run_id, cause)
        return None
    return previous


def _if_it_knows_enough(model: EarlierModel) -> EarlierModel | None:
    share, run_id = model.overlap, model.summary.run_id
    if share < LEAST_OVERLAP:
        log.info(f"Starting cold: {run_id} knows the items of only {share:.0%} of the tokens.")
        return None
    log.info(f"Starting warm from {run_id}, which knows the items of {share:.1%} of the tokens.")
    return model


def _replaced(
    engine: Engine, staging: Staging, read: Callable[[StoredRun], EarlierModel]
) -> EarlierModel | None:
    manifests: tuple[Manifest | None, ...] = None, {}  # Its own, or none if that is damaged.
    for path, manifest in itertools.product((staging.run_path, staging.replaced_path), manifests):
        with contextlib.suppress(ModelError):  # It is not there, or is replaced for its damage.
            return read(open_run(engine, path, manifest))
    return None


def _labels(engine: Engine, run: StoredRun) -> dict[int, str]:
    """Read a run's labels. They only name ended topics on the page, so a run can do without."""
    path = f"{run.path}/topics"
    try:
        with reading(path):
            topics = read_table(engine.files(path), path).select(["topic_id", "label"])
    except (InputError, KeyError):
        warn(f"Passing over {path}, which cannot be read.")
        return {}
    return dict(zip(topics["topic_id"].to_pylist(), topics["label"].to_pylist(), strict=True))


def _next_topic_id(run: StoredRun) -> int:
    return max(run.manifest.get("next_topic_id", 0), max(run.summary.topic_ids) + 1)


def _manifests(staging: Staging, previous: str | None) -> list[Manifest]:
    """List the whole manifests from the previous run's backwards."""
    ids = (run.run_id for run in reversed(staging.folder.runs()) if run.run_id != staging.run_id)
    up_to = itertools.dropwhile(lambda each: each != previous, ids)
    kept = list(
        itertools.islice(filter(None, map(staging.folder.readable_manifest, up_to)), HISTORY)
    )
    if 0 < len(kept) < HISTORY and kept[-1]["previous_run_id"]:
        known = {staging.run_id, *(run["run_id"] for run in kept)}
        kept += (
            run for run in _runs_before(staging.folder, kept[-1]) if run["run_id"] not in known
        )
    return kept[:HISTORY]


def _runs_before(folder: Folder, run: Manifest) -> list[Manifest]:
    """Return the earlier manifests that a run took with it, since retention would remove them."""
    runs = (folder.read_if_ours(f"{run['run_id']}/{EARLIER_RUNS}") or {}).get("runs")
    if not isinstance(runs, list):
        return []
    return [cast(Manifest, each) for each in runs if isinstance(each, dict) and is_whole(each)]
