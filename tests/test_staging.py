"""Publishing, with runs that are a few plain files."""

import itertools
import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from urnlda import OutputError, TemporaryError
from urnlda.pipelines.publishing import Target, publish_run
from urnlda.publish import lock
from urnlda.publish.folder import Folder, writing
from urnlda.settings import resolve
from urnlda.spark.files import Files

PARTS = ("topics", "user_topics")


def publish(
    spark,
    folder,
    run_id,
    content="a",
    *,
    replace=False,
    during=None,
    ids=0,
    newest=None,
    **settings,
):
    def prepare(attempt, manifest):
        manifest.update(input_fingerprint=content, events={"newest": newest})

        def build():
            first = attempt.folder.next_topic_id()
            manifest.update(first_new_topic_id=first, next_topic_id=first + ids)
            for name in PARTS:
                attempt.write_document(f"{name}/part", {"content": content})
                manifest["tables"].append(name)
            if during:
                during(attempt)

        return build

    chosen = resolve({name.replace("__", "."): value for name, value in settings.items()})
    return publish_run(spark, Target(str(folder), run_id, replace), "train", chosen, prepare)


def latest(folder):
    """The run that a reader finds, and its content, having checked that it is whole."""
    pointer = json.loads((folder / "latest.json").read_text())
    run = folder / pointer["path"]
    content = json.loads((run / "manifest.json").read_text())["input_fingerprint"]
    assert {json.loads((run / name / "part").read_text())["content"] for name in PARTS} == {content}
    return pointer["run_id"], content


def make_old(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


def test_a_backfill_does_not_move_latest_back(spark, tmp_path):
    publish(spark, tmp_path, "march", events__until="2024-04-01")
    publish(spark, tmp_path, "january", events__until="2024-02-01")
    assert latest(tmp_path) == ("march", "a")


def test_a_finished_run_is_replaced_only_when_that_is_asked_for(spark, tmp_path):
    first = publish(spark, tmp_path, "one")
    assert publish(spark, tmp_path, "one", during=pytest.fail).manifest == first.manifest
    with pytest.raises(OutputError, match=r"other input.*--replace"):
        publish(spark, tmp_path, "one", "b")
    with pytest.raises(OutputError, match=r"other settings.*--replace"):
        publish(spark, tmp_path, "one", model__topics=3)
    publish(spark, tmp_path, "one", "b", replace=True)
    assert latest(tmp_path) == ("one", "b")
    assert sorted(os.listdir(tmp_path)) == ["latest.json", "one"]


def test_a_folder_that_is_not_a_run_is_never_written_to(spark, tmp_path):
    (tmp_path / "notes/topics").mkdir(parents=True)
    with pytest.raises(OutputError, match="is not a run"):
        publish(spark, tmp_path, "notes", replace=True)
    assert os.listdir(tmp_path / "notes") == ["topics"]


@pytest.mark.parametrize("run_id", ["one", "two"], ids=["replacing", "adding"])
def test_whichever_step_is_the_last_a_reader_finds_a_whole_run_and_a_rerun_finishes(
    spark, tmp_path, monkeypatch, run_id
):
    output, numbers = tmp_path / "out", itertools.count()
    publish(spark, output, "one")

    def with_snapshot(step):
        def snapshotting(*args):
            step(*args)
            shutil.copytree(output, tmp_path / f"crash-{next(numbers)}")

        return snapshotting

    with monkeypatch.context() as patch:
        patch.setattr(lock, "LEASE_SECONDS", 3600)  # No renewal writes beside the snapshots.
        for name in ("move", "copy", "delete"):
            patch.setattr(Files, name, with_snapshot(getattr(Files, name)))
        publish(spark, output, run_id, "b", replace=True)
    crashes = list(tmp_path.glob("crash-*"))
    assert {latest(crash) for crash in crashes} == {("one", "a"), (run_id, "b")}
    for crash in crashes:
        make_old(crash)  # The dead driver's lock has lapsed.
        publish(spark, crash, run_id, "b", replace=run_id == "one")
        assert latest(crash) == (run_id, "b")
        assert set(os.listdir(crash)) == {"latest.json", "one", run_id}


def test_of_attempts_at_once_one_publishes_and_their_files_do_not_mix(spark, tmp_path):
    together = threading.Barrier(3, timeout=60)

    def attempt(content):
        try:
            publish(spark, tmp_path, "one", content, during=lambda _: together.wait())
        except OutputError:
            return None
        return content

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(attempt, "abc"))
    assert latest(tmp_path) == ("one", winner)


def test_the_lock_admits_one_at_a_time(spark, tmp_path):
    events = []

    def hold(number):
        with lock.locked(Folder(spark, str(tmp_path))):
            events.append(number)
            time.sleep(0.2)
            events.append(number)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(hold, range(3)))
    assert events[::2] == events[1::2]


def test_two_runs_at_once_never_share_a_new_topic_id(spark, tmp_path):
    with pytest.raises(TemporaryError, match="topic ids"):
        publish(
            spark, tmp_path, "slow", ids=2, during=lambda _: publish(spark, tmp_path, "b", ids=2)
        )
    assert publish(spark, tmp_path, "slow", ids=2).manifest["first_new_topic_id"] == 2


def test_retention_spares_the_latest_and_all_that_it_did_not_write(spark, tmp_path):
    def crash(_):
        raise RuntimeError

    publish(spark, tmp_path, "old", events__until="2024-01-01", ids=7)
    publish(spark, tmp_path, "new", events__until="2024-03-01")
    with pytest.raises(RuntimeError):
        publish(spark, tmp_path, "dead", during=crash)
    shutil.copytree(tmp_path / "old", tmp_path / "my copy")
    shutil.copytree(tmp_path / "old", tmp_path / "_refused/bad")
    theirs = ["old/notes.txt", "_staging/mine/a/notes.txt", "_refused/mine/notes.txt"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    make_old(tmp_path)
    with pytest.raises(RuntimeError):
        publish(spark, tmp_path, "recent", during=crash)

    publish(spark, tmp_path, "backfill", events__until="2024-02-01", output__keep_runs=1)
    assert latest(tmp_path) == ("new", "a")
    runs = {path.parent.name for path in tmp_path.rglob("manifest.json")}
    assert runs == {"new", "backfill", "my copy"}
    assert sorted(os.listdir(tmp_path / "_staging")) == ["mine", "recent"]
    assert all((tmp_path / name).exists() for name in theirs)
    for run in runs:
        shutil.rmtree(tmp_path / run)
    assert Folder(spark, str(tmp_path)).next_topic_id() == 7


def test_a_full_disk_leaves_the_last_run_whole(spark, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Mounting a small disk needs root on Linux.")

    def fill(attempt):
        attempt.write_document("topics/large", {"content": "x" * 300_000})

    try:
        publish(spark, tmp_path, "one")
        for run_id in ("one", "two"):
            with pytest.raises(TemporaryError, match="disk is full"):
                publish(spark, tmp_path, run_id, "b", replace=True, during=fill)
            assert latest(tmp_path) == ("one", "a")
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_failed_swap_keeps_what_was_there(spark, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/table").write_text("old")
    with pytest.raises(Exception, match="absent"):
        Files(spark).swap_in(f"{tmp_path}/absent", f"{tmp_path}/run")
    assert Path(tmp_path, "run/table").read_text() == "old"
    assert os.listdir(tmp_path) == ["run"]


def test_a_stray_future_event_does_not_hold_latest_for_good(spark, tmp_path):
    publish(spark, tmp_path, "open", newest="2999-01-01T00:00:00+00:00")
    publish(spark, tmp_path, "tonight", events__until="2900-01-01")
    assert latest(tmp_path) == ("tonight", "a")


def test_an_attempt_whose_files_were_cleared_replaces_nothing(spark, tmp_path):
    publish(spark, tmp_path, "old", events__until="2024-01-01")
    publish(spark, tmp_path, "new", events__until="2024-02-01")

    def rival(attempt):
        publish(spark, tmp_path, "old", "b", replace=True, events__until="2024-01-01")
        attempt.folder.files.write(f"{attempt.checkpoints}/users", b"users' data")

    publish(spark, tmp_path, "old", "b", replace=True, during=rival, events__until="2024-01-01")
    assert set(os.listdir(tmp_path / "old")) == {*PARTS, "manifest.json"}
    assert not (tmp_path / "_staging").exists()


def test_an_outage_is_not_blamed_on_the_path():
    with pytest.raises(OutputError), writing("out"):
        raise OSError("org.apache.hadoop.security.AccessControlException")
    with pytest.raises(OSError, match="Standby"), writing("out"):
        raise OSError("org.apache.hadoop.ipc.StandbyException")
