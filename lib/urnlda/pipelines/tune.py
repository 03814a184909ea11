"""The `tune` job. Spark reads the log, and the trials run on the driver's threads."""

import logging
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tomli_w
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.corpus.tokens import sample_of_users
from urnlda.evaluation.search import Search, tuned_values
from urnlda.evaluation.validation import Validation
from urnlda.graph.matching import Graph
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import Settings, resolve
from urnlda.spark.bridge import collect_table, column
from urnlda.spark.scratch import Scratch
from urnlda.training.in_memory import Links, Tokens
from urnlda.training.plan import driver_threads
from urnlda.training.whole_model import thread_map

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


def tune(spark: SparkSession, sources: Sources, settings: Settings) -> Tuned:
    inputs = read_inputs(spark, sources, settings, Scratch(None))
    sample = sample_of_users(inputs.corpus, settings.tune.max_tokens, "tune.max_tokens")
    draw = F.pmod(F.xxhash64(F.lit(settings.training.seed), "user", "item"), F.lit(1000))
    pairs = collect_table(sample.withColumn("is_held", draw < 1000 * settings.tune.held_out))
    tokens = Tokens._make(column(pairs, name, np.int64) for name in ("user", "item", "tokens"))
    links = _links(inputs.graph, sample) if inputs.graph else None
    return search_settings(Validation(tokens, column(pairs, "is_held", bool), links), settings)


def _links(graph: Graph, sample: DataFrame) -> Links:
    edges, items = graph.observed, sample.select("item").distinct()
    for end in ("src", "dst"):
        edges = edges.join(items.toDF(end), end, "left_semi")
    table = collect_table(edges.select(*Links._fields))
    ends = (column(table, name, np.int64) for name in ("graph", "src", "dst"))
    return Links._make((*ends, column(table, "weight", np.float64)))


def search_settings(validation: Validation, settings: Settings) -> Tuned:
    budget = settings.tune
    log.info(
        f"Tuning for up to {budget.trials} trials or {budget.minutes:g} minutes, "
        f"with {len(validation.held.items):,} pairs held out."
    )
    one_thread = resolve(settings, {"training.threads": 1, "training.blocks": 1})
    with thread_map(min(2, driver_threads(settings))) as mapper:
        items = len(np.unique(validation.train.items))
        search = Search(validation.run, one_thread, validation.links is not None, mapper, items)
        search.explore(budget.objective)
    chosen = search.best(budget.objective)
    findings = [_verdict(search), f"Untuned: {search.describe(search.start)}"]
    for objective, name in (("readable", "Best readable"), ("fit", "Best fit")):
        mark = (
            " (chosen)" if objective == budget.objective else f" (--set tune.objective={objective})"
        )
        findings.append(f"{name}{mark}: {search.describe(search.best(objective))}")
    values = tuned_values(chosen, settings)
    values["training.sweeps"] = max(chosen.sweeps, settings.training.sweeps)
    if budget.objective == "fit" and search.gains_from_sweeps(chosen):
        values["training.sweeps"] = max(3 * chosen.sweeps, settings.training.sweeps)
        findings.append(
            f"Longer runs were still gaining, so it asks for {values['training.sweeps']} sweeps."
        )
    if not search.start.strength:  # Nothing was learnt of it, and a graph may come later.
        del values[settings.lending.setting]
    return Tuned(resolve(settings, values), findings)


def _verdict(search: Search) -> str:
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
