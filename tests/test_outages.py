"""A busy store is exit 1 and a refusal is exit 2, whatever words the paths and the rows hold."""

import errno
import io
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import urnlda
from servers import answering
from urnlda.cli import main
from urnlda.dataflow.files import LocalFiles, writing
from urnlda.dataflow.frames import reading
from urnlda.dataflow.outages import is_disk_full, is_passing
from urnlda.dataflow.parquet import parquet_reader
from urnlda.dataflow.stores import OpenedStore
from urnlda.errors import InputError, ModelError, OutputError

WORDS = [
    "unavailable",
    "SlowDown",
    "No space left on device",
    "java.net.ConnectException: Connection reset",
    "AWS Error SLOW_DOWN during ListObjectsV2 operation",
    "Status Code: 503",
    "[Errno 5]",
]


def s3(address):
    once = pyarrow.fs.AwsStandardS3RetryStrategy(max_attempts=1)
    keys = {"access_key": "a", "secret_key": "b", "region": "us-east-1"}
    return pyarrow.fs.S3FileSystem(
        endpoint_override=address, scheme="http", retry_strategy=once, **keys
    )


def google(address):
    options = f"endpoint_override={address}&scheme=http&retry_limit_seconds=0.01"
    return pyarrow.fs.FileSystem.from_uri(f"gs://anonymous@data?{options}")[0]


def azure(address):
    places = {f"{api}_storage_authority": address for api in ("blob", "dfs")}
    schemes = {f"{api}_storage_scheme": "http" for api in ("blob", "dfs")}
    return pyarrow.fs.AzureFileSystem("account", account_key="YWJj", **places, **schemes)


def blames_the_user(client, status, code, path="data/log"):
    with answering(status, code) as address:
        try:
            with reading(path):
                OpenedStore(client(address)).entries(path)
        except (InputError, OSError) as error:
            return isinstance(error, InputError)
    raise AssertionError("The store's answer raised nothing.")


def test_each_of_arrows_clients_tells_a_busy_store_from_a_refusal():
    busy = [(503, "SlowDown"), (503, "ServiceUnavailable"), (500, "InternalError")]
    busy += [(502, ""), (504, ""), (429, "TooManyRequests"), (408, "")]
    refusals = [(403, "AccessDenied"), (400, "InvalidArgument"), (401, "")]
    expected = {
        (client, *answer): answer in refusals
        for client in (s3, google, azure)
        for answer in busy + refusals
    }
    expected[s3, 400, "RequestTimeout"] = False
    expected |= {(s3, 403, "AccessDenied", f"data/{word}"): True for word in WORDS}
    expected[s3, 503, "SlowDown", "data/AWS Error ACCESS_DENIED during a operation"] = False
    with ThreadPoolExecutor(len(expected)) as pool:  # Azure's client waits between its tries.
        found = pool.map(lambda case: blames_the_user(*case), expected)
    assert dict(zip(expected, found, strict=True)) == expected


@pytest.mark.parametrize(
    "said",
    [
        "org.apache.hadoop.ipc.StandbyException",
        "org.apache.hadoop.ipc.RemoteException(org.apache.hadoop.ipc.RetriableException): Wait",
        "GoogleJsonResponseException: 503 Service Unavailable",
        'Operation failed: "The server is busy.", 503, PUT, https://a.example/b',
        "java.net.SocketException: Connection reset",
        "java.io.IOException: a\nCaused by: java.net.UnknownHostException: bucket.example",
        "software.amazon.S3Exception: null (Service: S3, Status Code: 504, Request ID: 1)",
        "AWS Error NETWORK_CONNECTION during HeadObject operation: curlCode: 7",
        "Traceback:\nOSError: When reading 'a': AWS Error THROTTLING during GetObject operation",
        "java.io.FileNotFoundException: /scratch/a (No space left on device)",
    ],
)
def test_an_outage_is_not_blamed_on_the_path(said):
    for guard in (writing, reading):
        with pytest.raises(OSError, match=re.escape(said)), guard("out"):
            raise OSError(said)


@pytest.mark.parametrize("word", WORDS)
def test_words_in_a_path_or_a_row_decide_nothing(word, shop, tmp_path):
    with pytest.raises(OutputError), writing("out"):
        raise OSError(f"org.apache.hadoop.security.AccessControlException: /runs/{word}")
    assert not is_passing(pa.ArrowInvalid(f"CSV parse error: Expected 2 columns: 1,\n{word}"))
    assert not is_disk_full(PermissionError(errno.EACCES, "Permission denied", word))
    (tmp_path / word).write_bytes(b"PAR1 is all that it has")
    events = f"--events={shop.folder}/events.parquet"
    assert main(["train", "--engine=local", events, f"--output={tmp_path}/{word}/out"]) == 2


def test_a_store_that_fails_in_the_middle_of_a_file_is_exit_1(shop, tmp_path, monkeypatch, capsys):
    class Failing(io.FileIO):
        def readinto(self, buffer):
            if self.tell() == 4:  # Where the first column begins.
                raise OSError("AWS Error SLOW_DOWN during GetObject operation: Slow down.")
            return super().readinto(buffer)

    monkeypatch.setattr(LocalFiles, "open", lambda _, path: io.BufferedReader(Failing(path), 1))
    events = f"--events={shop.folder}/events.parquet"
    assert main(["train", "--engine=local", events, f"--output={tmp_path}"]) == 1
    (said,) = capsys.readouterr().err.splitlines()
    assert "SLOW_DOWN" in said


def test_load_waits_for_a_latest_json_that_is_being_replaced(run, tmp_path, monkeypatch):
    latest = shutil.copytree(Path(run.path).parent, tmp_path / "out") / "latest.json"
    whole = latest.read_bytes()
    latest.write_bytes(b"")
    monkeypatch.setattr("time.sleep", lambda _: None)
    with pytest.raises(ModelError, match="is damaged"):
        urnlda.load(latest.parent)
    monkeypatch.setattr("time.sleep", lambda _: latest.write_bytes(whole))
    assert urnlda.load(latest.parent).recommend([1]) == urnlda.load(run).recommend([1])


def test_the_parquet_reader_reads_nothing_ahead(monkeypatch):
    """A thread that reads ahead can abort the process as it exits, too seldom for a test to see."""
    monkeypatch.setattr(pq, "ParquetFile", lambda _, **options: options)
    assert parquet_reader(io.BytesIO())["pre_buffer"] is False
