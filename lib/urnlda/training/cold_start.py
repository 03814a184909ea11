"""Where a run with no earlier model starts, and how many sweeps it then needs."""

import logging

import numpy as np

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.threads import Threads
from urnlda.model.item_blocks import ModelRows
from urnlda.settings import TrainingSettings
from urnlda.training import warm
from urnlda.training.clusters import MOST_ITEMS
from urnlda.training.in_memory import MemoryLog, MemoryModel
from urnlda.training.sampled_log import SampledLog, Samples
from urnlda.training.sweep_settings import SweepSettings, sweeps_to_average
from urnlda.training.trials import Trials
from urnlda.training.warm import EarlierCounts, InitialState

log = logging.getLogger(__name__)

_TOPICS_PER_SAMPLE, _MOST_SAMPLES = 200, 10  # More topics take a sample so many times as large.
_LEAST_SWEEPS, _MOST_SWEEPS = 40, 300  # With fewer, a large log's rarer items do not settle.


def _decides_sweeps(training: TrainingSettings) -> bool:
    """Tell whether the job chooses its sweeps. The samplers for comparison run the usual number."""
    return not training.sweeps and training.sampler == "urn"


def cold_sweeps(training: TrainingSettings, tokens: int) -> int:
    """Return the sweeps over the whole log."""
    if not _decides_sweeps(training):
        return training.sweeps_when_cold
    return max(sweeps_to_average(tokens, _MOST_SWEEPS), _LEAST_SWEEPS)


def cold_start(
    driver: Threads,
    corpus: Corpus,
    samples: Samples,
    sweeps: SweepSettings,
    training: TrainingSettings,
) -> InitialState:
    """Start from clusters of a sample's users.

    Unless the user gave the sweeps, the topics first form on that sample, where sweeps are cheap.
    It leaves out a long tail of items, which would say little and take the place of more users.
    """
    tokens = training.sample_tokens * np.clip(sweeps.topics / _TOPICS_PER_SAMPLE, 1, _MOST_SAMPLES)
    forms_topics = _decides_sweeps(training)
    sampled = samples.of_commonest(MOST_ITEMS, int(tokens), needs_links=forms_topics)
    if forms_topics:
        fitted, done = Trials(sampled, sweeps.seed, training.threads).formed_topics(sweeps)
        log.info(f"The topics stopped gaining after {done} sweeps of a sample.")
        model = fitted.as_model
    else:
        model = MemoryLog(sampled.split(0, sweeps.seed)[0], None).clusters(sweeps)
    counts = sampled_counts(driver, corpus, sampled, model)
    start = warm.Start(model.arrays, is_of_sample=sampled.share < 1)
    return InitialState(sweeps, start, [counts], sampled_tokens=int(sampled.pairs.tokens.sum()))


def sampled_counts(
    driver: Threads, corpus: Corpus, sampled: SampledLog, model: MemoryModel
) -> EarlierCounts:
    """Scale a model of the sample up to the whole log."""
    return EarlierCounts(
        driver.blocks([ModelRows.of_topics(model.items, model.rows)]),
        np.arange(corpus.sizes.total_items),
        np.arange(len(model.arrays.alpha)),
        1 / sampled.share,
    )
