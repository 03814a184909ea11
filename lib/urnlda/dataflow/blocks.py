"""Data cut into blocks, and the few things that can be done with it wherever it lives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import pyarrow as pa

from urnlda.dataflow.files import Files

Block = TypeVar("Block")
Piece = TypeVar("Piece")
Result = TypeVar("Result")

Split = Callable[[Block], Iterable[tuple[int, Piece]]]
"""Cuts a block into pieces, each with the number of the block that it goes to."""
TableRows = tuple[Mapping[str, pa.Table], Any]
"""Rows for some tables, by name, and totals that `+` adds up, or None."""


FEW = 4
"""So many tasks' results are added up in the driver, which saves a stage."""


class Shared(Generic[Block]):
    """A value that every task can read."""

    def __init__(self, value: Block) -> None:
        self._value = value

    @property
    def value(self) -> Block:
        return self._value

    def release(self) -> None:
        """Free the workers' copies. A block that is computed again can still fetch one."""

    def destroy(self) -> None:
        """Free the value for good, once no block that was computed from it will be needed again."""


class Blocks(ABC, Generic[Block]):
    """Data in blocks.

    Nothing is computed until it is asked for, and only `cached` blocks are computed once.
    """

    runner: "Runner"

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of tasks, each of which has one block unless `flat_map` made them."""

    @abstractmethod
    def flat_map(self, work: Callable[[Block], Iterable[Result]]) -> "Blocks[Result]": ...

    @abstractmethod
    def map(self, work: Callable[..., Result], *others: "Blocks[Any]") -> "Blocks[Result]":
        """Apply `work(block, *the blocks of that number in others)` to each block."""

    @abstractmethod
    def followed_by(self, other: "Blocks[Block]") -> "Blocks[Block]": ...

    @abstractmethod
    def enumerated(self) -> "Blocks[tuple[int, Block]]": ...

    @abstractmethod
    def exchange(
        self,
        split: Split[Block, Piece],
        count: int,
        merge: Callable[[int, Iterable[Piece]], Result],
    ) -> "Blocks[Result]":
        """Shuffle into `count` new blocks.

        Each is merged from its number and its pieces, in any order.
        """

    @abstractmethod
    def totals(
        self, split: Split[Block, Piece], count: int, add: Callable[[Piece, Piece], Piece]
    ) -> list[Piece]:
        """Return to the driver the sum of the pieces for each of `count` numbers."""

    @abstractmethod
    def reduce(self, add: Callable[[Block, Block], Block]) -> Block:
        """Return the sum of the blocks, of which the driver never holds more than a few."""

    @abstractmethod
    def collect(self) -> list[Block]: ...

    @abstractmethod
    def cached(self) -> "Blocks[Block]":
        """Return the same blocks, computed only once: now, or when they are first used.

        They are kept until their `release`, or until the job ends. Once they have been used, they
        no longer need the blocks that they were made from.
        """

    @abstractmethod
    def release(self) -> None:
        """Free blocks that `cached` returned, which are not to be used again. Any others stay."""

    @abstractmethod
    def drop_shuffles(self) -> None:
        """Free the disk that the exchanges since the last cached blocks took."""

    @abstractmethod
    def write(self, folder: str, work: Callable[[Block], Iterable[TableRows]]) -> Any:
        """Write each table as a folder of Parquet in `folder`. Returns the sum of the totals."""

    @abstractmethod
    def save(self: "Blocks[bytes]", folder: str) -> None:
        """Save the blocks in `folder`, for `Runner.load`."""

    def on(self, runner: "Runner") -> "Blocks[Block]":
        """Move these blocks to where `runner` works, by way of the driver if they are elsewhere."""
        return self if runner is self.runner else runner.blocks(self.collect())


class Runner(ABC):
    """Where blocks live: on the driver's threads, or on a cluster."""

    cores: int
    is_driver: bool
    task_bytes: float = math.inf
    """What a task should fit into."""

    @abstractmethod
    def blocks(self, values: Sequence[Block]) -> Blocks[Block]: ...

    @abstractmethod
    def share(self, value: Block) -> Shared[Block]: ...

    @abstractmethod
    def load(self, folder: str, count: int) -> Blocks[bytes]: ...

    @abstractmethod
    def files(self, path: str) -> Files:
        """Return the file system that `path` is on."""

    @abstractmethod
    def progress(self) -> tuple[int, int]:
        """Return how many of the current tasks are done, and how many there are."""


def add_totals(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left + right
