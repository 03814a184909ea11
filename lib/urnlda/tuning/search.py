"""The search of `tune`, and what it concludes."""

import logging
import math
import textwrap
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from urnlda.contracts import MAX_DENSE_CELLS, MAX_TOPICS
from urnlda.dataflow.threads import Threads, driver_threads
from urnlda.kernels.phi import Mapper
from urnlda.settings import USUAL_ALPHA_SUM, USUAL_BETA, USUAL_MIN_COUNT, Settings, resolve
from urnlda.tuning.validation import Scores, Validation

log = logging.getLogger(__name__)

_WORTHWHILE = 0.997  # A step must gain more than chance would.
_READABLE = 0.9  # of the untuned NPMI and diversity
_LONGER = 5
_LAST_TRIALS = 6  # four long ones, and two to choose a rival

_NOTICEABLE = 0.01


class Point(NamedTuple):
    strength: float
    topics: int
    beta: float
    alpha_sum: float
    sweeps: int


# The factor of a step, and the least and most of each setting.
_AXES = {
    "topics": (2.0, 2, MAX_TOPICS),
    "beta": (4.0, 1e-5, 1.0),
    "alpha_sum": (2.0, 0.1, 500.0),
    "strength": (2.0, 0.01, 16.0),
}


def tuned_values(point: Point, settings: Settings) -> dict[str, Any]:
    """Return `point` as settings."""
    # With a small beta, little is spread over unlisted items, so the small cells must stay.
    given = settings.model.min_count
    min_count = min(USUAL_MIN_COUNT if given is None else given, 5 * point.beta)
    values = {
        "model.topics": point.topics,
        "model.alpha_sum": point.alpha_sum,
        "model.beta": point.beta,
        "model.min_count": float(f"{min_count:.3g}"),
        "training.sweeps": point.sweeps,
    }
    return {**values, settings.graph_use.setting: point.strength}


class SettingsSearch:
    """A search of the settings.

    `run` scores one trial, and `mapper` may run two at once. Every trial is remembered.
    """

    def __init__(
        self,
        run: Callable[[Settings], Scores],
        settings: Settings,
        has_graph: bool,
        mapper: Mapper,
        items: int = 1,
    ) -> None:
        self._run, self._settings, self._map = run, settings, mapper
        self._most_topics = MAX_DENSE_CELLS // items if settings.training.is_dense else MAX_TOPICS
        self._deadline = time.monotonic() + 60 * settings.tune.minutes
        model, strength = settings.model, settings.graph_use.strength if has_graph else 0.0
        priors = model.beta or USUAL_BETA, model.alpha_sum or USUAL_ALPHA_SUM
        self.start = Point(strength, model.count, *priors, settings.tune.sweeps)
        self.trials: dict[Point, Scores] = {}
        self._limit = settings.tune.trials
        self._rivals = [self.start, self.start._replace(strength=0.0)]
        self._try(self._rivals)

    def is_readable(self, point: Point) -> bool:
        scores, untuned = self.trials[point], self.trials[self.start]
        least_npmi = untuned.npmi - (1 - _READABLE) * abs(untuned.npmi)
        return scores.npmi >= least_npmi and scores.diversity >= _READABLE * untuned.diversity

    def best(
        self, objective: str, among: Iterable[Point] = (), default: Point | None = None
    ) -> Point:
        """Return the trial that fits best, of some points or else of all."""
        tried = (point for point in among or self.trials if point in self.trials)
        allowed = (point for point in tried if objective == "fit" or self.is_readable(point))
        return min(
            allowed, key=lambda at: self.trials[at].perplexity, default=default or self.start
        )

    def with_and_without_graph(self) -> tuple[float, float]:
        """Return the perplexities of the best trial and its rival.

        They are those of the start if time ran out first.
        """
        using, lacking = sorted(self._rivals, key=lambda point: not point.strength)
        return self.trials[using].perplexity, self.trials[lacking].perplexity

    def explore(self, objective: str) -> None:
        """Spend the budget: most on `objective`, and the rest on the other one, to compare."""
        trials, other = self._settings.tune.trials, "fit" if objective == "readable" else "readable"
        self._limit = trials - _LAST_TRIALS
        self._limit -= self._limit // 8
        self._climb(objective)
        self._limit = trials - _LAST_TRIALS
        self._climb(other)
        self._limit = trials
        # A longer average has less noise, and so bears a smaller beta and more topics.
        best = self.best(objective)
        longer = best._replace(sweeps=best.sweeps * _LONGER)
        self._try([longer, self._step(longer, "beta", -1.5)])
        best = self.best(objective)
        rival = best._replace(strength=0.0 if best.strength else self.start.strength)
        if best.strength:
            # A small beta may suit only a model whose rare items have the graph to lean on.
            short = [
                rival._replace(sweeps=self.start.sweeps, beta=each.beta)
                for each in (best, self.start)
            ]
            self._try(short)
            rival = rival._replace(beta=self.best("fit", short, best).beta)
        self._try([rival, self._step(best, "topics", 0.5)])
        if rival in self.trials:
            self._rivals = [best, rival]

    def gains_from_sweeps(self, point: Point) -> bool:
        """Tell whether `point` is a long trial that clearly beat every short one."""
        short = (each for at, each in self.trials.items() if at.sweeps == self.start.sweeps)
        return self.trials[point].perplexity < _WORTHWHILE * min(each.perplexity for each in short)

    def _climb(self, objective: str) -> None:
        here = self.best(objective)
        for power in (1, 1, 0.5):  # two rounds of whole steps, and one of half steps
            for axis in _AXES:
                here = self._along(here, axis, power, objective)

    def _along(self, here: Point, axis: str, power: float, objective: str) -> Point:
        """Try a step each way, and then go on, two steps at a time, while that pays."""
        if axis == "strength" and not here.strength:
            weak = [here._replace(strength=self.start.strength / part) for part in (1, 8)]
            return self._better(here, weak, objective)
        steps = [-power, power]
        while True:
            there = self._better(here, [self._step(here, axis, each) for each in steps], objective)
            if there == here or power < 1:
                return there
            way = math.copysign(1, getattr(there, axis) - getattr(here, axis))
            here, steps = there, [way, 2 * way] if axis != "topics" else [way]

    def _step(self, point: Point, axis: str, power: float) -> Point:
        factor, least, most = _AXES[axis]
        if axis == "topics":
            most = min(most, self._most_topics)
        if axis == "strength" and self._settings.graph_use.smoothing == "fixed":
            least, most = 0.001, 0.9
        value = min(max(getattr(point, axis) * factor**power, least), most)
        moved: dict[str, Any] = {axis: round(value) if axis == "topics" else float(f"{value:.3g}")}
        return point._replace(**moved)

    def _better(self, here: Point, points: list[Point], objective: str) -> Point:
        self._try(points)
        bar = self.trials[here].perplexity * _WORTHWHILE
        best = self.best(objective, points, here)
        return best if self.trials[best].perplexity < bar else here

    def _try(self, points: Iterable[Point]) -> None:
        if self.trials and time.monotonic() > self._deadline:
            return
        new = [point for point in dict.fromkeys(points) if point not in self.trials]
        new = new[: max(0, self._limit - len(self.trials))]
        trials = (resolve(self._settings, tuned_values(point, self._settings)) for point in new)
        for point, scores in zip(new, self._map(self._run, trials), strict=True):
            self.trials[point] = scores
            log.info("Trial %d: %s", len(self.trials), self.describe(point))

    def describe(self, point: Point) -> str:
        scores = self.trials[point]
        return (
            f"{point.topics} topics, graph {point.strength:g}, beta {point.beta:g}, alpha sum "
            f"{point.alpha_sum:g}, {point.sweeps} sweeps: perplexity {scores.perplexity:.1f}, "
            f"NPMI {scores.npmi:.3f}, diversity {scores.diversity:.2f}"
        )


class TuningResult(NamedTuple):
    settings: Settings
    findings: Sequence[str]

    def as_toml(self) -> str:
        values = self.settings.model_dump(
            mode="json", exclude_unset=True, exclude_none=True, exclude={"tune"}
        )
        # A window belongs to one night, and the file to many.
        for key in ("since", "until"):
            values.get("events", {}).pop(key, None)
        notes = (
            textwrap.fill(line, 100, initial_indent="# ", subsequent_indent="#   ")
            for line in self.findings
        )
        return "\n".join(
            [*notes, "", tomli_w.dumps({name: each for name, each in values.items() if each})]
        )


def search_settings(validation: Validation, settings: Settings) -> TuningResult:
    budget = settings.tune
    log.info(
        f"Tuning for up to {budget.trials} trials or {budget.minutes:g} minutes, "
        f"with {len(validation.held.items):,} pairs held out."
    )
    one_thread = resolve(settings, {"training.threads": 1, "training.blocks": 1})
    with Threads(min(2, driver_threads(settings.training))) as threads:
        items = len(np.unique(validation.train.items))
        search = SettingsSearch(
            validation.run, one_thread, validation.links is not None, threads.map, items
        )
        search.explore(budget.objective)
    chosen = search.best(budget.objective)
    findings = [_verdict(search), f"Untuned: {search.describe(search.start)}"]
    for objective, name in (("readable", "Best readable"), ("fit", "Best fit")):
        mark = (
            " (chosen)" if objective == budget.objective else f" (--set tune.objective={objective})"
        )
        findings.append(f"{name}{mark}: {search.describe(search.best(objective))}")
    values = tuned_values(chosen, settings)
    values["training.sweeps"] = max(chosen.sweeps, settings.training.sweeps_when_cold)
    if budget.objective == "fit" and search.gains_from_sweeps(chosen):
        values["training.sweeps"] = max(3 * chosen.sweeps, settings.training.sweeps_when_cold)
        findings.append(
            f"Longer runs were still gaining, so it asks for {values['training.sweeps']} sweeps."
        )
    if not search.start.strength:  # Nothing was learnt of it, and a graph may come later.
        del values[settings.graph_use.setting]
    return TuningResult(resolve(settings, values), findings)


def _verdict(search: SettingsSearch) -> str:
    if not search.start.strength:
        return (
            "No graph was tried. That needs --edges, which build-graph can make, a strength above "
            "0, and the sampler urn or graph-mh."
        )
    better, plain = search.with_and_without_graph()
    gain = 1 - better / plain
    verdict = "helped" if gain >= _NOTICEABLE else "made little difference"
    verdict = verdict if gain > 0 else "did not help"
    return (
        f"The graph {verdict}: validation perplexity is {better:.1f} with it and "
        f"{plain:.1f} without, {abs(gain):.1%} {'lower' if gain > 0 else 'higher'}."
    )
