"""Blocks as files in a scratch folder, for tasks that can keep nothing between them."""

import functools
import itertools
import pickle
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pyspark import cloudpickle

from urnlda.dataflow.blocks import (
    FEW,
    Block,
    Blocks,
    Piece,
    Result,
    Runner,
    Shared,
    Split,
    TableRows,
)
from urnlda.dataflow.files import Files
from urnlda.dataflow.parquet import write_tables
from urnlda.dataflow.threads import read_block, write_block
from urnlda.kernels.arrays import Int64Array

_MESSAGE_BYTES = 256 << 10  # More than this goes by way of a file.

NumberedTask = Callable[[int], Iterable[Block]]
"""The blocks of the task of that number. It is pickled, so it holds no runner."""


class Scratch(NamedTuple):
    """A folder that the client and every task reach."""

    files: Files
    folder: str

    def new_path(self) -> str:
        return f"{self.folder}/{uuid.uuid4().hex}"


class PackedValue(Shared[Block]):
    """A value of any size, whose own pickle is small."""

    def __init__(self, scratch: Scratch, value: Block) -> None:
        content = cloudpickle.dumps(value)
        self._files, self._content, self._path = scratch.files, content, ""
        if len(content) > _MESSAGE_BYTES:
            self._content, self._path = b"", scratch.new_path()
            self._files.write(self._path, content)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name != "value"}

    @functools.cached_property
    def value(self) -> Block:
        if not self._path:
            return pickle.loads(self._content)
        with self._files.open(self._path) as stream:
            return pickle.load(stream)

    def destroy(self) -> None:
        if self._path:
            self._files.delete(self._path)

    def taken(self) -> Block:
        value = self.value
        self.destroy()
        return value


class ScratchRunner(Runner):
    is_driver = False
    scratch: Scratch

    @abstractmethod
    def launch(
        self, count: int, task: Callable[[int], PackedValue[Any]]
    ) -> Iterable[PackedValue[Any]]:
        """Return what `task` gives for each number, in order."""

    def run(self, count: int, task: Callable[[int], Result]) -> list[Result]:
        scratch, sent = self.scratch, PackedValue(self.scratch, task)
        results = list(self.launch(count, lambda at: PackedValue(scratch, sent.value(at))))
        sent.destroy()
        return [each.taken() for each in results]

    def blocks(self, values: Sequence[Block]) -> Blocks[Block]:
        return self.unpacked([PackedValue(self.scratch, value) for value in values])

    def unpacked(self, packed: Sequence[PackedValue[Block]]) -> Blocks[Block]:
        return ScratchBlocks(self, len(packed), lambda at: [packed[at].value])

    def share(self, value: Block) -> Shared[Block]:
        return PackedValue(self.scratch, value)

    def load(self, folder: str, count: int) -> Blocks[bytes]:
        files = self.files(folder)
        return ScratchBlocks(self, count, lambda at: [read_block(files, folder, at)])


def _store(files: Files, path: str, numbered: Iterable[tuple[int, Any]]) -> Int64Array:
    """Write values to a file, and return (values, 2): each one's number and its pickle's offset."""
    places = []
    with files.create(path) as stream:
        for number, value in numbered:
            places.append((number, stream.tell()))
            pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    return np.array(places, np.int64).reshape(-1, 2)


def _stored(files: Files, path: str, starts: Int64Array) -> Iterator[Any]:
    if len(starts):
        with files.open(path) as stream:
            for start in starts.tolist():
                stream.seek(start)
                yield pickle.load(stream)


class ScratchBlocks(Blocks[Block]):
    """Blocks that are kept as scratch files.

    `cached` and `exchange` compute at once, so no task has a lineage to compute again.
    """

    runner: ScratchRunner

    def __init__(
        self,
        runner: ScratchRunner,
        count: int,
        task: NumberedTask[Block],
        folder: str | None = None,
    ) -> None:
        self.runner, self._count, self._task, self._folder = runner, count, task, folder

    def __len__(self) -> int:
        return self._count

    def _derived(self, task: NumberedTask[Result]) -> "ScratchBlocks[Result]":
        return ScratchBlocks(self.runner, self._count, task)

    def flat_map(self, work: Callable[[Block], Iterable[Result]]) -> "ScratchBlocks[Result]":
        task = self._task
        return self._derived(lambda at: itertools.chain.from_iterable(map(work, task(at))))

    def map(self, work: Callable[..., Result], *others: Any) -> "ScratchBlocks[Result]":
        tasks = [each._task for each in (self, *others)]
        return self._derived(lambda at: map(work, *(task(at) for task in tasks)))

    def followed_by(self, other: Any) -> Blocks[Block]:
        first, count, second = self._task, self._count, other._task
        return ScratchBlocks(
            self.runner,
            count + len(other),
            lambda at: first(at) if at < count else second(at - count),
        )

    def enumerated(self) -> "ScratchBlocks[tuple[int, Block]]":
        task = self._task
        return self._derived(lambda at: ((at, block) for block in task(at)))

    def _spilled(self: "ScratchBlocks[tuple[int, Any]]") -> tuple[str, list[Int64Array]]:
        """Return a new folder with a file for each task, and what `_store` gave for each."""
        files, folder, task = self.runner.scratch.files, self.runner.scratch.new_path(), self._task
        return folder, self.runner.run(
            self._count, lambda at: _store(files, f"{folder}/{at}", task(at))
        )

    def cached(self) -> Blocks[Block]:
        files, (folder, places) = self.runner.scratch.files, self.enumerated()._spilled()

        def read(at: int) -> Iterator[Block]:
            return _stored(files, f"{folder}/{at}", places[at][:, 1])

        return ScratchBlocks(self.runner, self._count, read, folder)

    def exchange(
        self,
        split: Split[Block, Piece],
        count: int,
        merge: Callable[[int, Iterable[Piece]], Result],
    ) -> "ScratchBlocks[Result]":
        files, (folder, places) = self.runner.scratch.files, self.flat_map(split)._spilled()

        def pieces(to: int) -> Iterator[Piece]:
            for at, own in enumerate(places):
                yield from _stored(files, f"{folder}/{at}", own[own[:, 0] == to, 1])

        return _ShuffledBlocks(self.runner, count, lambda to: [merge(to, pieces(to))], folder)

    def totals(
        self, split: Split[Block, Piece], count: int, add: Callable[[Piece, Piece], Piece]
    ) -> list[Piece]:
        if self._count > FEW:
            return self.exchange(split, count, lambda _, got: functools.reduce(add, got))._taken()
        pieces = self.flat_map(split).collect()
        return [
            functools.reduce(add, (piece for to, piece in pieces if to == number))
            for number in range(count)
        ]

    def reduce(self, add: Callable[[Block, Block], Block]) -> Block:
        def fold(held: Iterable[Block]) -> list[Block]:
            blocks = iter(held)
            return [functools.reduce(add, blocks, first) for first in blocks]

        task = self._task
        sums = self._derived(lambda at: fold(task(at)))
        if self._count <= FEW:
            return functools.reduce(add, sums.collect())
        few = sums.enumerated().exchange(
            lambda each: [(each[0] % FEW, each[1])], FEW, lambda _, got: fold(got)
        )
        return functools.reduce(add, itertools.chain(*few._taken()))

    def collect(self) -> list[Block]:
        task = self._task
        return list(itertools.chain(*self.runner.run(self._count, lambda at: list(task(at)))))

    def _taken(self) -> list[Block]:
        blocks = self.collect()
        self.drop_shuffles()
        return blocks

    def release(self) -> None:
        if self._folder:
            self.runner.scratch.files.delete(self._folder)
            self._folder = None

    def drop_shuffles(self) -> None:
        """Delete the files of exchanges. Only an exchange that was not cached has any."""

    def write(self, folder: str, work: Callable[[Block], Iterable[TableRows]]) -> Any:
        return write_tables(self, self.runner.files(folder), folder, work)

    def save(self: "ScratchBlocks[bytes]", folder: str) -> None:
        files = self.runner.files(folder)
        self.enumerated().map(functools.partial(write_block, files, folder)).collect()


class _ShuffledBlocks(ScratchBlocks[Block]):
    def cached(self) -> Blocks[Block]:
        blocks = super().cached()
        self.drop_shuffles()
        return blocks

    def release(self) -> None:
        """Do nothing, since these blocks are not cached."""

    def drop_shuffles(self) -> None:
        super().release()
