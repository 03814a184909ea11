"""Blocks in this process, on a pool of threads."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, Self

from urnlda.dataflow.blocks import Block, Blocks, Piece, Result, Runner, Shared, Split, TableRows
from urnlda.dataflow.files import Files, LocalFiles
from urnlda.dataflow.parquet import write_tables
from urnlda.settings import TrainingSettings

Task = Callable[[], Iterable[Block]]


def driver_threads(training: TrainingSettings) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return training.threads or cores or 1


class Threads(Runner):
    is_driver = True

    def __init__(self, cores: int, files: Callable[[str], Files] = lambda _: LocalFiles()) -> None:
        self.cores, self._files = cores, files
        self._pool = ThreadPoolExecutor(cores) if cores > 1 else None
        self._done = self._asked = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[..., Result], *columns: Iterable[Any]) -> Iterator[Result]:
        """Run the built-in `map` on the threads."""
        tasks = list(zip(*columns, strict=True))
        self._done, self._asked = 0, len(tasks)
        mapper: Any = self._pool.map if self._pool and len(tasks) > 1 else map
        for result in mapper(lambda arguments: work(*arguments), tasks):
            self._done += 1
            yield result

    def blocks(self, values: Sequence[Block]) -> Blocks[Block]:
        return _ThreadBlocks(self, [functools.partial(iter, [value]) for value in values])

    def share(self, value: Block) -> Shared[Block]:
        return Shared(value)

    def load(self, folder: str, count: int) -> Blocks[bytes]:
        files = self.files(folder)
        return self.blocks(range(count)).map(lambda index: read_block(files, folder, index))

    def files(self, path: str) -> Files:
        return self._files(path)

    def progress(self) -> tuple[int, int]:
        return self._done, self._asked


def write_block(files: Files, folder: str, numbered: tuple[int, bytes]) -> None:
    files.write(f"{folder}/{numbered[0]}.npz", numbered[1])


def read_block(files: Files, folder: str, index: int) -> bytes:
    with files.open(f"{folder}/{index}.npz") as stream:
        return stream.read()


class _ThreadBlocks(Blocks[Block]):
    runner: Threads

    def __init__(self, runner: Threads, tasks: list[Task[Block]], is_cached: bool = False) -> None:
        self.runner, self._tasks, self._is_cached = runner, tasks, is_cached

    def __len__(self) -> int:
        return len(self._tasks)

    def _derived(self, work: Callable[[int], Iterable[Result]]) -> Blocks[Result]:
        return _ThreadBlocks(self.runner, [functools.partial(work, at) for at in range(len(self))])

    def flat_map(self, work: Callable[[Block], Iterable[Result]]) -> Blocks[Result]:
        return self._derived(lambda at: itertools.chain.from_iterable(map(work, self._tasks[at]())))

    def map(self, work: Callable[..., Result], *others: Any) -> Blocks[Result]:
        return self._derived(lambda at: map(work, *(each._tasks[at]() for each in (self, *others))))

    def followed_by(self, other: Any) -> Blocks[Block]:
        return _ThreadBlocks(self.runner, [*self._tasks, *other._tasks])

    def enumerated(self) -> Blocks[tuple[int, Block]]:
        return self._derived(lambda at: ((at, block) for block in self._tasks[at]()))

    def exchange(
        self,
        split: Split[Block, Piece],
        count: int,
        merge: Callable[[int, Iterable[Piece]], Result],
    ) -> Blocks[Result]:
        pieces = _by_number(self.flat_map(split).collect(), count)
        return self.runner.blocks(range(count)).map(lambda at: merge(at, pieces[at]))

    def totals(
        self, split: Split[Block, Piece], count: int, add: Callable[[Piece, Piece], Piece]
    ) -> list[Piece]:
        # Every block is computed on this thread, which is quicker for blocks that are cached.
        blocks = itertools.chain.from_iterable(task() for task in self._tasks)
        pieces = _by_number((each for block in blocks for each in split(block)), count)
        return list(self.runner.map(lambda same: functools.reduce(add, same), pieces))

    def _by_task(self) -> Iterator[list[Block]]:
        return self.runner.map(lambda task: list(task()), self._tasks)

    def reduce(self, add: Callable[[Block, Block], Block]) -> Block:
        return functools.reduce(add, itertools.chain.from_iterable(self._by_task()))

    def collect(self) -> list[Block]:
        return list(itertools.chain.from_iterable(self._by_task()))

    def cached(self) -> Blocks[Block]:
        tasks: list[Task[Block]] = [functools.partial(iter, own) for own in self._by_task()]
        return _ThreadBlocks(self.runner, tasks, is_cached=True)

    def release(self) -> None:
        if self._is_cached:
            self._tasks = [_released] * len(self)

    def drop_shuffles(self) -> None:
        """Do nothing, since threads leave no shuffle files."""

    def write(self, folder: str, work: Callable[[Block], Iterable[TableRows]]) -> Any:
        return write_tables(self, self.runner.files(folder), folder, work)

    def save(self: Blocks[bytes], folder: str) -> None:
        write = functools.partial(write_block, self.runner.files(folder), folder)
        self.enumerated().map(write).collect()


def _by_number(numbered: Iterable[tuple[int, Piece]], count: int) -> list[list[Piece]]:
    pieces: list[list[Piece]] = [[] for _ in range(count)]
    for number, piece in numbered:
        pieces[number].append(piece)
    return pieces


def _released() -> NoReturn:
    raise RuntimeError("These blocks have been released.")
