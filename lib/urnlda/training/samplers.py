"""What differs between samplers: how phi is drawn, and how tokens draw from it."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from urnlda.kernels import phi as table
from urnlda.kernels.arrays import Float32Array, Int64Array, UInt16Array, UInt32Array
from urnlda.kernels.cells import FIXED_POINT, Cells
from urnlda.kernels.phi import DenseRows, Mapper, Phi
from urnlda.kernels.urn import Balls, draw_balls
from urnlda.kernels.users import UserBlock
from urnlda.kernels.z_step import z_step
from urnlda.training.step import Purpose, Step


class Sampler(Protocol):
    def draw(
        self, counts: Cells, borrowed: Cells, first: int, own: Float32Array, step: Step
    ) -> Balls:
        """The weights of a block of items. `own` is the share of its counts that each keeps."""

    def pack(
        self,
        pieces: Sequence[Balls],
        totals: Int64Array,
        view: UInt32Array | None,
        step: Step,
        mapper: Mapper,
    ) -> Any:
        """The table that users draw from. With a `view`, it has those items' rows alone."""

    def unpack(self, packed: Any, mapper: Mapper, threads: int) -> Any:
        """What a worker makes of that table, once for all its blocks."""

    def resample(self, block: UserBlock, z: UInt16Array, ready: Any, step: Step) -> UInt16Array:
        """New topics for a block's tokens."""


class Urn:
    """Poisson balls from the counts alone. Beta is added in the z step, and never sampled."""

    def draw(
        self, counts: Cells, borrowed: Cells, first: int, own: Float32Array, step: Step
    ) -> Balls:
        return draw_balls(counts, borrowed, first, own, step.key(Purpose.BALLS))

    def pack(
        self,
        pieces: Sequence[Balls],
        totals: Int64Array,
        view: UInt32Array | None,
        step: Step,
        mapper: Mapper,
    ) -> Phi:
        smoothing = table.smoothing(step.alpha, step.beta, totals / FIXED_POINT, step.items)
        rows, frequent = step.items, table.dense_limit(step.topics)
        if view is not None:
            rows, frequent = len(view), int(np.searchsorted(view, frequent))
        return table.pack(pieces, rows, frequent, smoothing, mapper)

    def unpack(self, packed: Phi, mapper: Mapper, threads: int) -> tuple[Phi, DenseRows]:
        return table.unpack(packed, mapper, threads)

    def resample(
        self, block: UserBlock, z: UInt16Array, ready: tuple[Phi, DenseRows], step: Step
    ) -> UInt16Array:
        phi, dense = ready
        rows = phi.rows if len(phi.rows) == len(block.items) else phi.rows.take(block.items)
        return z_step(block, z, rows, phi, dense, step.key(Purpose.TOPICS))


_SAMPLERS: dict[str, Sampler] = {"urn": Urn()}


def sampler_of(step: Step) -> Sampler:
    return _SAMPLERS[step.settings.training.sampler]
