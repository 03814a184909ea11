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
from urnlda.dataflow.engine import Catalog
from urnlda.dataflow.files import LocalFiles
from urnlda.engines.local import LocalEngine
from urnlda.publishing import lock
from urnlda.publishing.attempt import Target, attempt
from urnlda.publishing.folder import LOCKS, Folder
from urnlda.settings import resolve
from urnlda.stored.upgrade import FINGERPRINT_MARK

PARTS, PART = ("topics", "user_topics"), "part-00000.parquet"


def record_of(content, newest):
    """The least that a trained run's manifest has."""
    sizes = dict.fromkeys(["rows_read", "rows_kept", "users", "items", "tokens"], 1)
    metrics = {"log_likelihood": 0.0, "log_likelihood_by_sweep": {}, "items_from_graph": 0}
    return {
        "input_fingerprint": FINGERPRINT_MARK + content,
        "events": {**sizes, "rows_dropped": {}, "pairs_dropped": {}, "newest": newest},
        "metrics": {**metrics, "topic_changes": {}},
        "gate": {"passed": True, "checks": []},
        "ended_topics": {},
        "inputs": {},
        **dict.fromkeys(["previous_run_id", "warm_start_run_id"]),
    }


def publish(
    folder, run_id, content="a", *, replace=False, during=None, ids=0, newest=None, **settings
):
    chosen = resolve({name.replace("__", "."): value for name, value in settings.items()})
    with attempt(LocalEngine(1), Target(str(folder), run_id, replace), "train", chosen) as run:
        run.made_from(record_of(content, newest))
        outcome = {}
        if run.must_build:
            first = run.folder.next_ids()["next_topic_id"]
            issued = {
                "first_new_theme_id": 0,
                "next_theme_id": 0,
                "first_new_topic_id": first,
                "next_topic_id": first + ids,
            }
            outcome = issued | {"tables": list(PARTS)}
            for name in PARTS:
                run.staging.write_document(f"{name}/{PART}", {"content": content})
            if during:
                during(run.staging)
        run.publish(outcome)
    return run.result


def latest(folder):
    """The run that a reader finds, and its content, having checked that it is whole."""
    pointer = json.loads((folder / "latest.json").read_text())
    run = folder / pointer["path"]
    content = json.loads((run / "manifest.json").read_text())["input_fingerprint"]
    content = content.removeprefix(FINGERPRINT_MARK)
    assert {json.loads((run / name / PART).read_text())["content"] for name in PARTS} == {content}
    return pointer["run_id"], content


def make_old(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


def test_a_backfill_does_not_move_latest_back(tmp_path):
    publish(tmp_path, "march", events__until="2024-04-01")
    publish(tmp_path, "january", events__until="2024-02-01")
    assert latest(tmp_path) == ("march", "a")


def test_a_finished_run_is_replaced_only_when_that_is_asked_for(tmp_path):
    first = publish(tmp_path, "one")
    assert publish(tmp_path, "one", during=pytest.fail).manifest == first.manifest
    with pytest.raises(OutputError, match=r"other input.*--replace"):
        publish(tmp_path, "one", "b")
    with pytest.raises(OutputError, match=r"other settings.*--replace"):
        publish(tmp_path, "one", model__topics=3)
    publish(tmp_path, "one", "b", replace=True)
    assert latest(tmp_path) == ("one", "b")
    assert sorted(os.listdir(tmp_path)) == ["latest.json", "one"]


def test_a_folder_that_is_not_a_run_is_never_written_to(tmp_path):
    (tmp_path / "notes/topics").mkdir(parents=True)
    with pytest.raises(OutputError, match="is not a run"):
        publish(tmp_path, "notes", replace=True)
    assert os.listdir(tmp_path / "notes") == ["topics"]


@pytest.mark.parametrize("run_id", ["one", "two"], ids=["replacing", "adding"])
def test_whichever_step_is_the_last_a_reader_finds_a_whole_run_and_a_rerun_finishes(
    tmp_path, monkeypatch, run_id
):
    output, numbers = tmp_path / "out", itertools.count()
    publish(output, "one")

    def with_snapshot(step):
        def snapshotting(*args):
            step(*args)
            shutil.copytree(output, tmp_path / f"crash-{next(numbers)}")

        return snapshotting

    with monkeypatch.context() as patch:
        patch.setattr(lock, "RENEWAL_SECONDS", 3600)  # No renewal writes beside the snapshots.
        for name in ("write", "move", "copy", "delete"):
            patch.setattr(LocalFiles, name, with_snapshot(getattr(LocalFiles, name)))
        publish(output, run_id, "b", replace=True)
    crashes = list(tmp_path.glob("crash-*"))
    assert {latest(crash) for crash in crashes} == {("one", "a"), (run_id, "b")}
    for crash in crashes:
        make_old(crash)  # The dead driver's lock has lapsed.
        publish(crash, run_id, "b", replace=run_id == "one")
        assert latest(crash) == (run_id, "b")
        assert set(os.listdir(crash)) == {"latest.json", "one", run_id}


def test_of_attempts_at_once_one_publishes_and_their_files_do_not_mix(tmp_path):
    together = threading.Barrier(3, timeout=60)

    def outcome(content):
        try:
            publish(tmp_path, "one", content, during=lambda _: together.wait())
        except OutputError:
            return None
        return content

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(outcome, "abc"))
    assert latest(tmp_path) == ("one", winner)


def test_the_lock_admits_one_at_a_time(tmp_path):
    events = []

    def hold(number):
        with lock.locked(Folder(LocalFiles(), str(tmp_path))):
            events.append(number)
            time.sleep(0.2)
            events.append(number)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(hold, range(3)))
    assert events[::2] == events[1::2]


def test_two_runs_at_once_never_share_a_new_topic_id(tmp_path):
    with pytest.raises(TemporaryError, match="topic ids"):
        publish(tmp_path, "slow", ids=2, during=lambda _: publish(tmp_path, "b", ids=2))
    assert publish(tmp_path, "slow", ids=2).manifest["first_new_topic_id"] == 2


def test_retention_spares_the_latest_and_all_that_it_did_not_write(tmp_path):
    def crash(_):
        raise RuntimeError

    publish(tmp_path, "old", events__until="2024-01-01", ids=7)
    publish(tmp_path, "new", events__until="2024-03-01")
    with pytest.raises(RuntimeError):
        publish(tmp_path, "dead", during=crash)
    shutil.copytree(tmp_path / "old", tmp_path / "my copy")
    shutil.copytree(tmp_path / "old", tmp_path / "_refused/bad")
    theirs = ["old/notes.txt", "old/topics/notes.txt", "old/.copies/report.html"]
    theirs += ["_staging/mine/a/notes.txt", "_refused/mine/notes.txt", "_refused/bad/notes.txt"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
    make_old(tmp_path)
    with pytest.raises(RuntimeError):
        publish(tmp_path, "recent", during=crash)

    publish(tmp_path, "newer", events__until="2024-04-01", output__keep_runs=2)
    assert latest(tmp_path) == ("newer", "a")
    runs = {path.parent.name for path in tmp_path.rglob("manifest.json")}
    assert runs == {"new", "newer", "my copy"}
    assert sorted(os.listdir(tmp_path / "_staging")) == ["mine", "recent"]
    assert all((tmp_path / name).exists() for name in theirs)
    for run in runs:
        shutil.rmtree(tmp_path / run)
    assert Folder(LocalFiles(), str(tmp_path)).next_ids()["next_topic_id"] == 7


def test_a_full_disk_leaves_the_last_run_whole(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Mounting a small disk needs root on Linux.")

    def fill(attempt):
        attempt.write_document(f"topics/{PART}", {"content": "x" * 300_000})

    try:
        publish(tmp_path, "one")
        for run_id in ("one", "two"):
            with pytest.raises(TemporaryError, match="disk is full"):
                publish(tmp_path, run_id, "b", replace=True, during=fill)
            assert latest(tmp_path) == ("one", "a")
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_failed_swap_keeps_what_was_there(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/table").write_text("old")
    with pytest.raises(Exception, match="absent"):
        LocalFiles().swap_in(f"{tmp_path}/absent", f"{tmp_path}/run")
    assert Path(tmp_path, "run/table").read_text() == "old"
    assert os.listdir(tmp_path) == ["run"]


def test_a_stray_future_event_does_not_hold_latest_for_good(tmp_path):
    publish(tmp_path, "open", newest="2999-01-01T00:00:00+00:00")
    publish(tmp_path, "tonight", events__until="2024-01-01")
    assert latest(tmp_path) == ("tonight", "a")


def test_an_attempt_whose_files_were_cleared_replaces_nothing(tmp_path):
    publish(tmp_path, "old", events__until="2024-01-01")
    publish(tmp_path, "new", events__until="2024-02-01")

    def rival(attempt):
        publish(tmp_path, "old", "b", replace=True, events__until="2024-01-01")
        attempt.folder.files.write(f"{attempt.checkpoints}/users", b"users' data")

    publish(tmp_path, "old", "b", replace=True, during=rival, events__until="2024-01-01")
    assert set(os.listdir(tmp_path / "old")) == {*PARTS, "manifest.json"}
    assert not (tmp_path / "_staging").exists()


def tickets(folder):
    return list(folder.glob(f"{LOCKS}/*.json"))


def test_a_live_holder_keeps_the_lock_past_its_lease(tmp_path, monkeypatch):
    def rival_is_alone():
        folder.write(f"{LOCKS}/abc.json", {})
        return lock._is_alone(folder, "abc.json")

    folder, renewed, write = Folder(LocalFiles(), str(tmp_path)), threading.Event(), Folder.write

    def noting(folder, name, document):
        write(folder, name, document)
        if not name.endswith(".json"):
            renewed.set()

    monkeypatch.setattr(Folder, "write", noting)
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.01)
    with lock.locked(folder) as require_held:
        os.utime(tickets(tmp_path)[0], (0, 0))
        assert renewed.wait(600)
        assert not rival_is_alone()
        require_held()
    assert rival_is_alone()


def test_renewal_never_brings_back_a_revoked_ticket(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.01)
    with lock.locked(Folder(LocalFiles(), str(tmp_path))) as require_held:
        tickets(tmp_path)[0].unlink()
        before = set(os.listdir(tmp_path / LOCKS))
        while set(os.listdir(tmp_path / LOCKS)) <= before:  # until it has renewed
            os.sched_yield()
        assert not tickets(tmp_path)
        with pytest.raises(TemporaryError, match="lost its lock"):
            require_held()
        publish(tmp_path, "rival")  # Its signs of life hold no one up.
    assert not (tmp_path / "_staging").exists()


@pytest.mark.parametrize("run_id", ["one", "two"], ids=["replacing", "adding"])
@pytest.mark.parametrize("after", ["_unfinished.json", "topics", "manifest.json"])
def test_a_driver_that_loses_its_lock_stops_and_a_rerun_finishes(
    tmp_path, monkeypatch, run_id, after
):
    def revoking(step):
        def revoke(files, *args):
            step(files, *args)
            if f"{tmp_path}/{run_id}/{after}" in args:
                tickets(tmp_path)[0].unlink()

        return revoke

    publish(tmp_path, "one")
    with monkeypatch.context() as patch:
        for name in ("write", "move"):
            patch.setattr(LocalFiles, name, revoking(getattr(LocalFiles, name)))
        with pytest.raises(TemporaryError, match="lost its lock"):
            publish(tmp_path, run_id, "b", replace=True)
    assert latest(tmp_path)[0] == "one"
    publish(tmp_path, run_id, "b")
    assert latest(tmp_path) == (run_id, "b")


class ListCatalog(Catalog):
    """Notes each copy, how many held the lock then, and each partition's content."""

    def __init__(self, folder):
        self.folder, self.copies, self.revokes = folder, [], False
        self.contents, self.refused = {}, None

    has = save_without = None

    def require_untrained(self, run_id):
        pass

    def clear(self, name, run_id):
        self.contents.pop(name, None)

    def copy(self, path, name, run_id):
        if name == self.refused:
            raise OutputError("It has other columns.")
        self.copies.append((name, run_id, len(tickets(self.folder))))
        self.contents[name] = json.loads(Path(path, PART).read_text())["content"]
        if self.revokes:
            tickets(self.folder)[0].unlink()


def test_a_replacement_that_died_in_mid_copy_is_undone_by_repeating_the_run(tmp_path, monkeypatch):
    catalog = ListCatalog(tmp_path)
    monkeypatch.setattr(LocalEngine, "catalog", lambda *_: catalog)
    publish(tmp_path, "one", output__table="shop")
    catalog.revokes = True
    with pytest.raises(TemporaryError, match="lost its lock"):
        publish(tmp_path, "one", "b", replace=True, output__table="shop")
    assert catalog.contents == {"topics": "b", "user_topics": "a"}
    catalog.revokes = False
    publish(tmp_path, "one", output__table="shop")
    assert catalog.contents == dict.fromkeys(PARTS, "a")
    assert not (tmp_path / "_staging").exists()


def test_a_retry_does_not_empty_a_table_that_refused_the_copy(tmp_path, monkeypatch):
    catalog = ListCatalog(tmp_path)
    catalog.contents, catalog.refused = {"user_topics": "theirs"}, "user_topics"
    monkeypatch.setattr(LocalEngine, "catalog", lambda *_: catalog)
    for _ in range(2):
        with pytest.raises(OutputError, match="other columns"):
            publish(tmp_path, "one", output__table="shop")
    assert catalog.contents["user_topics"] == "theirs"


@pytest.mark.parametrize("was_published", [False, True])
def test_the_catalog_is_written_only_under_the_lock(tmp_path, monkeypatch, was_published):
    catalog = ListCatalog(tmp_path)
    monkeypatch.setattr(LocalEngine, "catalog", lambda *_: catalog)
    publish(tmp_path, "two" if was_published else "one")
    catalog.revokes = True
    with pytest.raises(TemporaryError, match="lost its lock"):
        publish(tmp_path, "two", output__table="shop")
    assert catalog.copies == [("topics", "two", 1)]
    assert latest(tmp_path)[0] == ("two" if was_published else "one")
    catalog.copies, catalog.revokes = [], False
    for _ in range(2):
        manifest = publish(tmp_path, "two", output__table="shop").manifest
    assert catalog.copies == [(name, "two", 1) for name in PARTS]
    assert manifest["user_data"] == ["user_topics", "table:shop.user_topics"]


def test_retention_that_fails_does_not_fail_the_run(tmp_path, monkeypatch, caplog):
    def forbidden(folder, run_id, empty=Folder.empty):
        if run_id == "one":
            raise PermissionError("Permission denied")
        empty(folder, run_id)

    publish(tmp_path, "one")
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "empty", forbidden)
        publish(tmp_path, "two", output__keep_runs=1)
    assert "Old runs could not be removed" in caplog.text
    publish(tmp_path, "three", output__keep_runs=1)
    assert sorted(os.listdir(tmp_path)) == ["latest.json", "three"]
