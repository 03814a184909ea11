"""The memory estimate, for jobs whose peaks benchmarks/scale.py has measured."""

from types import SimpleNamespace

import numpy as np
import pytest

from urnlda.corpus.tokens import Sizes
from urnlda.dataflow.engine import Machines
from urnlda.settings import resolve
from urnlda.training.memory import GIB, estimate_memory
from urnlda.training.plan import make_plan
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.warm import InitialState

M = 1_000_000


def estimates(tokens, items, topics, edges, heap, *, is_cluster, settings, sampled=0):
    """The GiB of the driver's machine, and of a core's Python."""
    popularity = 1 / (np.arange(items) + 30.0) ** 0.95
    sizes = Sizes.of(1 + np.rint((tokens - items) * popularity / popularity.sum()).astype(int))
    machines = Machines(heap * GIB, is_one_machine=not is_cluster)
    engine = SimpleNamespace(cores=2, task_bytes=np.inf, machines=lambda: machines)
    settings = resolve({"model.topics": topics, "training.memory_gib": 24, **settings})
    plan = make_plan(settings.training, topics, sizes, engine, edges)
    assert plan.is_partial == is_cluster
    initial = InitialState(SweepSettings.of(settings), sampled_tokens=sampled)
    found = estimate_memory(engine, plan, settings, initial, sizes, edges)
    return found.machine / GIB, (found.needs.worker + found.idle) / GIB


def on_one_machine(tokens, topics, sweeps):
    settings = {"training.sweeps": sweeps, "recommend.count": 0}
    return estimates(tokens, M, topics, 0, 4, is_cluster=False, settings=settings)[0]


@pytest.mark.parametrize(
    ("tokens", "topics", "sweeps", "peak"),
    [(100 * M, 2000, 10, 8.1), (1000 * M, 1000, 10, 15.6), (100 * M, 2000, 40, 9.4)],
)
def test_the_estimate_for_one_machine_is_within_a_quarter(tokens, topics, sweeps, peak):
    """The peaks at 10 sweeps are of nearly random topics, as the estimate assumes."""
    assert on_one_machine(tokens, topics, sweeps) == pytest.approx(peak, rel=0.25)


def test_the_estimate_for_a_billion_tokens_errs_on_the_high_side():
    """That log's items have many tokens in few topics, which the estimate cannot know."""
    assert 1 < on_one_machine(1000 * M, 1000, 40) / 11.4 < 1.7


def test_the_estimates_for_ten_million_items_on_a_cluster_are_within_a_quarter():
    settings = {"recommend.neighbours": 0}
    driver, core = estimates(
        50 * M, 10 * M, 2000, 100 * M, 3, is_cluster=True, settings=settings, sampled=20 * M
    )
    assert driver == pytest.approx(7.5, rel=0.25)
    assert core == pytest.approx(3.9, rel=0.25)
