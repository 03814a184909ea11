"""The `tune` job. The trials run on the driver's threads."""

import logging
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tomli_w

from urnlda.corpus.numbered import joined_blocks, sample_of_users, sample_share, training_blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.threads import Threads, driver_threads
from urnlda.evaluation.search import Search, tuned_values
from urnlda.evaluation.validation import Validation
from urnlda.graph.matching import Edges, Graph
from urnlda.inputs.edges import EdgeRows
from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.keys import fractions, mixed, owners
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import Settings, resolve
from urnlda.training.in_memory import Tokens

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


def tune(engine: Engine, sources: Sources, settings: Settings) -> Tuned:
    inputs = read_inputs(engine, sources, settings)
    share = sample_share(
        inputs.corpus.sizes.total_tokens, settings.tune.max_tokens, "tune.max_tokens"
    )
    blocks = training_blocks(inputs.corpus).map(lambda block: sample_of_users(block, share))
    sample = joined_blocks(blocks.collect())
    pairs, counts = np.unique(
        owners(sample.starts).astype(np.int64) << 32 | sample.rows, return_counts=True
    )
    tokens = Tokens(pairs >> 32, sample.items[pairs & 0xFFFFFFFF].astype(np.int64), counts)
    draws = fractions(mixed(mixed(sample.keys[tokens.users], settings.training.seed), tokens.items))
    is_sampled = np.bincount(sample.items, minlength=len(inputs.corpus.catalogue.tokens)) > 0
    links = _links(inputs.graph, is_sampled) if inputs.graph else None
    return search_settings(Validation(tokens, draws < settings.tune.held_out, links), settings)


def _links(graph: Graph, is_sampled: BoolArray) -> Edges:
    """The edges between the items of the sample."""

    def sampled(rows: EdgeRows) -> Edges:
        edges = Edges(np.zeros(len(rows.src), np.int64), *rows[:3])
        return edges.take((rows.src >= 0) & is_sampled[rows.src.clip(0)] & is_sampled[rows.dst])

    found = (chunks.map(lambda chunk: sampled(chunk[0])).collect() for chunks in graph.chunks)
    return Edges.joined(
        edges._replace(graph=edges.graph + number)
        for number, own in enumerate(found)
        for edges in own
    )


def search_settings(validation: Validation, settings: Settings) -> Tuned:
    budget = settings.tune
    log.info(
        f"Tuning for up to {budget.trials} trials or {budget.minutes:g} minutes, "
        f"with {len(validation.held.items):,} pairs held out."
    )
    one_thread = resolve(settings, {"training.threads": 1, "training.blocks": 1})
    with Threads(min(2, driver_threads(settings))) as threads:
        items = len(np.unique(validation.train.items))
        search = Search(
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
