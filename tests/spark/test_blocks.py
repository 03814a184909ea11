"""The contract of `Blocks.cached` and `release`, which every runner keeps."""

import uuid

import pytest

from urnlda.dataflow.files import LocalFiles
from urnlda.dataflow.threads import Threads
from urnlda.engines.rdds import Executors
from urnlda.engines.scratch import Scratch, ScratchRunner


class InOneProcess(ScratchRunner):
    """Connect's blocks of scratch files, with the tasks run here."""

    cores, progress = 2, None

    def __init__(self, folder):
        self.scratch = Scratch(LocalFiles(), str(folder))

    def launch(self, count, task):
        return map(task, range(count))

    def files(self, path):
        return LocalFiles()


@pytest.mark.parametrize("kind", ["threads", "executors", "scratch files"])
def test_cached_blocks_are_computed_once_and_only_they_are_released(spark, tmp_path, kind):
    runner = {
        "threads": Threads(2),
        "executors": Executors(spark),
        "scratch files": InOneProcess(tmp_path),
    }[kind]

    def noted(number):
        (tmp_path / f"{uuid.uuid4()}.call").touch()
        return number

    shuffled = runner.blocks([1, 2]).exchange(lambda n: [(n - 1, n)], 2, lambda _, got: sum(got))
    lazy = shuffled.map(noted)
    for uncached in (shuffled, lazy):
        uncached.release()
    first = lazy.cached()
    lazy.release()
    assert first.collect() == first.collect() == [1, 2]

    second = first.flat_map(lambda n: [n, 10 * n]).cached()
    assert second.collect() == [1, 10, 2, 20]
    first.release()
    first.release()
    assert (len(second), second.reduce(max)) == (2, 20)
    assert len(list(tmp_path.glob("*.call"))) == 2
    second.release()
    assert not getattr(runner, "held", None)
