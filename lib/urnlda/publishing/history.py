"""What a `train` run takes from earlier ones: a model to start from, ids, and a bar to clear."""

import contextlib
import itertools
import logging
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
from urnlda.publishing.folder import EARLIER_RUNS, THEME_IDS, TOPIC_IDS
from urnlda.publishing.staging import Staging
from urnlda.stored.earlier_models import LEAST_OVERLAP, EarlierModel, EarlierModels, matched_numbers
from urnlda.stored.manifest import Manifest, is_whole, settings_of, window_of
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


def read_history(run: Attempt, corpus: Corpus) -> History:
    """Read the earlier runs. A `warm_start` is a run, an output folder or LATEST_RUN."""
    engine, staging = run.engine, run.staging
    chosen = staging.previous_run(window_of(run.settings)[1])
    previous = run.folder.open(engine, chosen) if chosen else None
    start = _run_to_start_from(run, previous)
    before = previous or start  # whose topic ids carry on
    newest = _newest_if_another(run, chosen)
    is_held_to = run.settings.topics.curation or run.settings.recommend.rules
    later = newest if is_held_to else None
    needed = {each.path: each for each in (before, start, later) if each}
    by_path = {path: _earlier_model(run, each, corpus) for path, each in needed.items()}
    next_ids = run.folder.next_ids()
    after = [each + 1 for each in before.summary.topic_ids] if before else []
    after.append(before.manifest.get("next_topic_id", 0) if before else 0)
    models = EarlierModels(
        start=_if_it_knows_enough(by_path[start.path]) if start else None,
        before=by_path[before.path] if before else None,
        replaced=_replaced(run, corpus),
        later=by_path[later.path] if later else None,
        next_topic_id=max([next_ids[TOPIC_IDS], *after]),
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
    """Return the `liked_from` of the run that this one follows, unless it names another column."""
    manifests = _manifests(run.staging, run.staging.previous_run(window_of(run.settings)[1]))
    if not manifests and warm_start and warm_start != LATEST_RUN:
        manifests = [open_run(run.engine, warm_start).manifest]
    column = run.settings.events.rating_col
    if manifests and column in (None, settings_of(manifests[0]).events.rating_col):
        return manifests[0]["events"].get("liked_from")
    return None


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


def _earlier_model(run: Attempt, stored: StoredRun, corpus: Corpus) -> EarlierModel:
    model, then, catalogue = read_model(run.engine, stored), stored.manifest, corpus.catalogue
    numbers = matched_numbers(model.catalogue, catalogue)
    has_same_input = then.get("input_fingerprint") == run.request["input_fingerprint"]
    now, before = run.settings.shaping(), settings_of(then).shaping() if is_whole(then) else {}
    changed = {section for section in now if now[section] != before.get(section)}
    is_same_version = then.get("urnlda_version") == run.request["urnlda_version"]
    has_same_sweeps = is_same_version and changed <= {"topics", "recommend"}
    began_cold = not (then.get("warm_start_run_id") or then.get("guided_by_run_id"))
    has_graph_alike = ("edges" in then) == ("edges" in run.request)
    return EarlierModel(
        model,
        numbers,
        overlap=float(catalogue.tokens[numbers[numbers >= 0]].sum() / catalogue.tokens.sum()),
        identity=stored.identity,
        has_same_input=has_same_input,
        is_found_again=has_same_input and began_cold and has_same_sweeps,
        has_same_settings=has_graph_alike and changed.isdisjoint({"model", "graph"}),
        may_name_a_user=stored.summary.events.min_users_per_item == 1 and len(corpus.personal) > 0,
    )


def _run_to_start_from(run: Attempt, previous: StoredRun | None) -> StoredRun | None:
    if (warm_start := run.request["warm_start"]) != LATEST_RUN:
        return open_run(run.engine, warm_start) if warm_start else None
    if not previous:
        log.info("Starting cold: there is no earlier run to start from.")
    elif is_whole(previous.manifest) and (
        cause := RunFigures.of(previous.manifest).why_not_a_start(run.request["events"])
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


def _replaced(run: Attempt, corpus: Corpus) -> EarlierModel | None:
    paths = run.staging.run_path, run.staging.replaced_path
    manifests: tuple[Manifest | None, ...] = None, {}  # Its own, or none if that is damaged.
    for path, manifest in itertools.product(paths, manifests):
        with contextlib.suppress(ModelError):  # It is not there, or is replaced for its damage.
            return _earlier_model(run, open_run(run.engine, path, manifest), corpus)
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


def _manifests(staging: Staging, previous: str | None) -> list[Manifest]:
    """List the whole manifests from the previous run's backwards."""
    ids = (run.run_id for run in reversed(staging.folder.runs()) if run.run_id != staging.run_id)
    up_to = itertools.dropwhile(lambda each: each != previous, ids)
    kept = list(
        itertools.islice(filter(None, map(staging.folder.readable_manifest, up_to)), HISTORY)
    )
    if 0 < len(kept) < HISTORY and kept[-1]["previous_run_id"]:
        known = {staging.run_id, *(run["run_id"] for run in kept)}
        # The oldest may have taken earlier ones with it, since retention would remove them.
        taken = staging.folder.read_if_ours(f"{kept[-1]['run_id']}/{EARLIER_RUNS}") or {}
        for each in taken["runs"] if isinstance(taken.get("runs"), list) else ():
            if isinstance(each, dict) and is_whole(each) and each["run_id"] not in known:
                kept.append(cast(Manifest, each))
    return kept[:HISTORY]
