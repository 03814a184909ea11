"""Real servers, started for a test or a benchmark: Spark's master and workers, Connect, MinIO."""

import http.server
import os
import re
import socket
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.fs
from pyspark.find_spark_home import _find_spark_home

ROOT = Path(__file__).parent.parent
LOOPBACK = "127.0.0.1"
_KEY = "urnlda-tests"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return str(server.getsockname()[1])


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()


def class_path(profile):
    """The jars that tests/platforms.sh has fetched for a profile of requirements/jars.xml."""
    return ":".join(map(str, sorted((ROOT / ".venv-jars" / profile).glob("*.jar"))))


def spark_options(conf):
    return [word for name, value in conf.items() for word in ("--conf", f"{name}={value}")]


@contextmanager
def running(command, log, ready, environment):
    """Gives the process, once it has said `ready`."""
    with log.open("w") as output:
        process = psutil.Popen(
            command, env=environment, stdout=output, stderr=output, cwd=log.parent
        )
    try:
        deadline = time.monotonic() + 180
        while ready not in log.read_text():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield process
    finally:
        kill_tree(process)


def _for_spark(address, environment):
    own = {"SPARK_HOME": _find_spark_home(), "SPARK_LOCAL_IP": address}
    environment = {**os.environ, **own, **environment}
    environment.pop("SPARK_CONF_DIR", None)  # urnlda's would silence the lines that are awaited.
    return environment


@contextmanager
def standalone(folder, memory="1g", address=LOOPBACK, hosts=None, **environment):
    """A master and two workers of one core. Gives its address and the workers' processes.

    `hosts` has each worker's address, and the words that run a command there.
    """
    port, environment["SPARK_MASTER_OPTS"] = free_port(), "-Dspark.master.rest.enabled=false"
    master = f"spark://{address}:{port}"
    with ExitStack() as servers:

        def start(name, host, prefix, ready, kind, *flags):
            command = [f"{_find_spark_home()}/bin/spark-class", f"org.apache.spark.deploy.{kind}"]
            command = [*prefix, *command, "--host", host, "--webui-port", "0", *flags]
            own = _for_spark(host, environment)
            return servers.enter_context(running(command, folder / f"{name}.log", ready, own))

        start("master", address, [], "ALIVE", "master.Master", "--port", port)
        worker = "Successfully registered", "worker.Worker", "-c", "1", "-m", memory
        places = zip(("first", "second"), hosts or [(address, [])] * 2, strict=True)
        yield master, [start(n, *host, *worker, "-d", folder / n, master) for n, host in places]


@contextmanager
def connect_server(folder, conf=(), **environment):
    """Gives its address and its process."""
    port = free_port()
    own = {
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        **dict(conf),
    }
    command = [f"{_find_spark_home()}/bin/spark-submit", "--master", "local[2]"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [*spark_options(own), "spark-internal"]
    environment = _for_spark(LOOPBACK, {"PYSPARK_PYTHON": sys.executable, **environment})
    with running(command, folder / "connect.log", "Connect server started", environment) as process:
        yield f"sc://{LOOPBACK}:{port}", process


@contextmanager
def answering(status, code=""):
    """A store that gives one answer to every request. Gives its address."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = f"<Error><Code>{code}</Code></Error>" * bool(code and self.command != "HEAD")
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("x-ms-error-code", code)
            self.end_headers()
            self.wfile.write(body.encode())

        do_HEAD = do_PUT = do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def google_emulator(folder):
    """An emulator of Google Cloud Storage with the one bucket `data`. Gives its address.

    It has a process of its own, since Arrow's client may wait for it while it holds the GIL.
    """
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    command += [f"--host={LOOPBACK}", f"--port={port}", "--default-bucket=data"]
    with running(command, folder / "google.log", "All services started", os.environ):
        yield f"{LOOPBACK}:{port}"


class S3(NamedTuple):
    """A MinIO with the one bucket `data`."""

    endpoint: str
    process: psutil.Popen

    @property
    def files(self):
        keys = {"access_key": _KEY, "secret_key": _KEY, "region": "us-east-1"}
        return pyarrow.fs.S3FileSystem(
            endpoint_override=self.endpoint, allow_bucket_creation=True, **keys
        )

    @property
    def environment(self):
        """For Arrow's client."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def conf(self):
        """For Spark."""
        jars = class_path("s3")
        s3a = {
            "endpoint": self.endpoint,
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "access.key": _KEY,
            "secret.key": _KEY,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "attempts.maximum": 1,
            "retry.limit": 1,
            "retry.throttle.limit": 1,
        }
        return {
            "spark.driver.extraClassPath": jars,
            "spark.executor.extraClassPath": jars,
            **{f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()},
        }

    def requests(self):
        """How many it has answered."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.endpoint}/minio/metrics/v3/api/requests") as answer:
            counts = re.findall(r"^minio_api_requests_total\S+ (\S+)", answer.read().decode(), re.M)
        return round(sum(map(float, counts)))

    def copy(self, source, target):
        """One end is a Path, and the other a key that begins with the bucket."""
        ends = (
            pyarrow.fs.LocalFileSystem() if isinstance(each, Path) else self.files
            for each in (source, target)
        )
        if isinstance(target, Path):
            for each in self.files.get_file_info(pyarrow.fs.FileSelector(source, recursive=True)):
                (target / each.path.removeprefix(f"{source}/")).parent.mkdir(
                    parents=True, exist_ok=True
                )
        systems = dict(zip(("source_filesystem", "destination_filesystem"), ends, strict=True))
        pyarrow.fs.copy_files(str(source), str(target), **systems)
        return target


@contextmanager
def minio(folder, address=LOOPBACK):
    place = f"{address}:{free_port()}"
    command = [ROOT / ".venv-s3/minio/bin/minio", "server", folder / "minio", "--address", place]
    command += ["--certs-dir", folder / "certs"]
    own = {"ROOT_USER": _KEY, "ROOT_PASSWORD": _KEY, "UPDATE": "off", "BROWSER": "off"}
    own["PROMETHEUS_AUTH_TYPE"] = "public"
    environment = {**os.environ, **{f"MINIO_{name}": value for name, value in own.items()}}
    with running(command, folder / "minio.log", "API:", environment) as process:
        s3 = S3(f"http://{place}", process)
        s3.files.create_dir("data")
        yield s3
