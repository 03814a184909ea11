"""What `tune` concludes: the settings that it chose, and whether the graph helped."""

import logging
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tomli_w

from urnlda.dataflow.threads import Threads, driver_threads
from urnlda.settings import Settings, resolve
from urnlda.tuning.search import SettingsSearch, tuned_values
from urnlda.tuning.validation import Validation

log = logging.getLogger(__name__)

_NOTICEABLE = 0.01


class Tuned(NamedTuple):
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


def search_settings(validation: Validation, settings: Settings) -> Tuned:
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
    return Tuned(resolve(settings, values), findings)


def _verdict(search: SettingsSearch) -> str:
    if not search.start.strength:
        return (
            "No graph was tried. That needs --edges, which build-graph can make, a strength above "
            "0, and the sampler urn or graph-mh."
        )
    better, plain = search.with_and_without_graph()
    gain = 1 - better / plain
    verdict = (
        "helped"
        if gain >= _NOTICEABLE
        else "did not help"
        if gain <= 0
        else "made little difference"
    )
    return (
        f"The graph {verdict}: validation perplexity is {better:.1f} with it and "
        f"{plain:.1f} without, {abs(gain):.1%} {'lower' if gain > 0 else 'higher'}."
    )
