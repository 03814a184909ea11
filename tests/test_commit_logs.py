"""Folders that hold more than a table's rows: commit logs, stale parts, markers and manifests."""

import json
import re
import shutil
from urllib.parse import quote

import pandas as pd
import pytest

from reading import read_log, saved
from urnlda import InputError
from urnlda.dataflow.files import LocalFiles


def part(path, user):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = pd.DataFrame({"user_id": [user], "item_id": ["mug"]})
    if path.suffix == ".json":
        rows.to_json(path, orient="records", lines=True)
    else:
        rows.to_parquet(path)


def users(path):
    return [row[0] for row in read_log(path).rows]


def batch(*names):
    lines = (json.dumps({"path": f"s3a://elsewhere/{name}", "action": "add"}) for name in names)
    return "\n".join(["v1", *lines])


@pytest.mark.parametrize(
    "path", ["", "t/data", "t/data/x1", "t/*/*/*.parquet", "t/data/x1/a.parquet"]
)
@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Paimon", "snapshot/snapshot-1"),
    ],
)
def test_no_part_of_a_lake_table_is_read_as_bare_parquet(tmp_path, kind, log, path):
    part(tmp_path / "t/data/x1/a.parquet", "deleted")
    saved(tmp_path / "t", "{}", log)
    with pytest.raises(InputError, match=f"the {kind} table {tmp_path}/t\\. "):
        read_log(tmp_path / path)


def test_a_folder_that_is_only_called_metadata_makes_no_table(tmp_path):
    part(tmp_path / "data/a.parquet", "ann")
    saved(tmp_path, "{}", "metadata/schema.json")
    assert users(tmp_path / "data") == ["ann"]


def test_a_folder_above_that_may_not_be_entered_stops_nothing(tmp_path, monkeypatch):
    def exists(_, path):
        if not path.startswith(str(tmp_path)):
            raise PermissionError(path)
        return real(LocalFiles(), path)

    real = LocalFiles.exists
    monkeypatch.setattr(LocalFiles, "exists", exists)
    part(tmp_path / "a.parquet", "ann")
    assert users(tmp_path) == ["ann"]


@pytest.mark.parametrize("ending", ["parquet", "json"])
@pytest.mark.parametrize("path", ["", "day=1", "*/part*"])
def test_a_streaming_sink_is_read_by_its_log(tmp_path, caplog, path, ending):
    for user in ("ann", "bo", "expired", "failed"):
        part(tmp_path / f"day=1/part-{user}.{ending}", user)
    saved(tmp_path, "", f"day=1/part-begun.{ending}")
    for name, user in {"8": "expired", "9.compact": "ann", "10": "bo", ".11.tmp": "failed"}.items():
        saved(tmp_path, batch(f"day=1/part-{user}.{ending}"), f"_spark_metadata/{name}")
    assert users(tmp_path / path) == ["ann", "bo"]
    assert "Left out 3 files" in caplog.text


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ({"0": batch()}, "No file .* is committed, going by _spark_metadata"),
        ({"0": batch("a.parquet")[:-5]}, "damaged"),
        ({"0": batch("a.parquet"), "2": batch()}, "damaged"),
    ],
)
def test_a_sink_with_no_whole_log_is_refused(tmp_path, logs, message):
    part(tmp_path / "a.parquet", "ann")
    for name, content in logs.items():
        saved(tmp_path, content, f"_spark_metadata/{name}")
    with pytest.raises(InputError, match=message):
        read_log(tmp_path)


@pytest.mark.parametrize("path", ["", "*.parquet"])
def test_only_the_parts_that_databricks_committed_are_read(tmp_path, path):
    writes = {"overwritten": 1, "ann": 2, "retried": 2, "unfinished": 3, "vacuumed": 4}
    names = {user: f"part-00000-tid-{at}-{user}-c000.snappy.parquet" for user, at in writes.items()}
    for user, name in names.items():
        part(tmp_path / name, user)
    for number in (1, 2, 3):
        saved(tmp_path, "", f"_started_{number}")
    saved(tmp_path, json.dumps({"added": [names["overwritten"]], "removed": []}), "_committed_1")
    second = {"added": [names["ann"]], "removed": [names["overwritten"]]}
    saved(tmp_path, json.dumps(second), "_committed_2")
    assert users(tmp_path / path) == ["ann", "vacuumed"]


@pytest.mark.parametrize("path", ["", "*.parquet"])
@pytest.mark.parametrize("prefix", ["", "events_"])
def test_an_unload_is_read_by_its_manifest(tmp_path, prefix, path):
    for number, user in enumerate(["ann", "bo", "stale"]):
        part(tmp_path / f"{prefix}000{number}_part_00.parquet", user)
    entries = [{"url": f"s3://shop/{prefix}000{number}_part_00.parquet"} for number in (0, 1)]
    saved(tmp_path, json.dumps({"entries": entries}, indent=2), f"{prefix}manifest")
    assert users(tmp_path / path) == ["ann", "bo"]


def committed_table(root, writer, folders):
    """Write a part in each of `folders` with a writer's log, and return the parts' paths."""
    name = "000{}_part_00.parquet" if writer == "redshift" else "part-{}-tid-7-c000.parquet"
    names = [folder + name.format(at) for at, folder in enumerate(folders)]
    for at, each in enumerate(names):
        part(root / each, f"user {at}")
    if writer == "sink":
        saved(root, batch(*map(quote, names)), "_spark_metadata/0")
    elif writer == "redshift":
        entries = [{"url": f"s3://shop/source=app/{each}"} for each in names]
        saved(root, json.dumps({"entries": entries}), "manifest")
    else:
        for folder in set(folders):
            added = [each.removeprefix(folder) for each in names if each.startswith(folder)]
            saved(root, json.dumps({"added": added, "removed": []}), f"{folder}_committed_7")
    return [root / each for each in names]


WRITERS = ["sink", "redshift", "databricks"]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("folders", "path"),
    [
        (["", ""], ""),
        (["", ""], "*.parquet"),
        (["at=9%3A00/", "at=10%3A00/"], ""),
        (["at=9/", "at=10/"], "at=*"),
        (["at=9/", "at=9/"], "at=9"),
    ],
)
def test_a_committed_file_that_is_missing_is_refused(tmp_path, writer, folders, path):
    root = tmp_path / "source=web"
    _, lost = committed_table(root, writer, folders)
    assert users(root / path) == ["user 0", "user 1"]
    lost.unlink()
    with pytest.raises(InputError, match=re.escape(f"{lost} is missing")):
        read_log(root / path)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_missing_file_that_was_not_asked_for_stops_nothing(tmp_path, writer):
    first, beside, elsewhere = committed_table(tmp_path, writer, ["at=9/", "at=9/", "at=10/"])
    elsewhere.unlink()
    assert users(first.parent) == ["user 0", "user 1"]
    beside.unlink()
    assert users(first) == ["user 0"]


@pytest.mark.parametrize("writer", ["sink", "redshift"])
def test_a_deleted_partition_is_refused_only_inside_the_window(tmp_path, writer):
    old, _, _ = committed_table(tmp_path, writer, [f"dt=2024-0{month}-01/" for month in (1, 2, 6)])
    shutil.rmtree(old.parent)
    window = {"partition_col": "dt", "time_col": "dt"}
    assert read_log(tmp_path, since="2024-05-01", **window).rows == [("user 2", "mug", 1)]
    with pytest.raises(InputError, match="is missing"):
        read_log(tmp_path, since="2024-01-01", **window)


def test_a_file_that_a_stream_commits_after_the_listing_is_not_missing(tmp_path, monkeypatch):
    def entries(files, path):
        return [each for each in real(files, path) if each.name != late.name]

    real, (_, late) = LocalFiles.entries, committed_table(tmp_path, "sink", ["", ""])
    monkeypatch.setattr(LocalFiles, "entries", entries)
    assert users(tmp_path) == ["user 0"]


@pytest.mark.parametrize("ending", ["parquet", "json"])
@pytest.mark.parametrize("path", ["", "*"])
def test_markers_manifests_and_checksums_are_no_parts(tmp_path, ending, path):
    part(tmp_path / f"part=1/a.{ending}", "ann")
    for name in ("part=1_$folder$", "part=1/_$folder$"):
        saved(tmp_path, "", name)
    for name in ("manifest.json", "manifest-summary.json", "README.md", f"part=1/a.{ending}.md5"):
        saved(tmp_path, '{"files": 1}', name)
    log = read_log(tmp_path / path)
    assert (log.rows, log.dropped) == ([("ann", "mug", 1)], {})


@pytest.mark.parametrize("name", ["0.csv", "notes.txt"])
def test_any_other_file_among_parquet_parts_is_refused_with_a_glob(tmp_path, name):
    part(tmp_path / "a.parquet", "ann")
    saved(tmp_path, "user_id,item_id\nbo,mug\n", name)
    with pytest.raises(InputError, match=rf"{name} is not Parquet.*\*\.parquet"):
        read_log(tmp_path)
