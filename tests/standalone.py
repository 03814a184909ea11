"""A standalone Spark master and two workers of one core each, on loopback."""

import os
import socket
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
from pyspark.find_spark_home import _find_spark_home


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def kill_tree(process):
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            each.kill()


@contextmanager
def standalone(folder, memory="1g", **environment):
    """Gives the master's address and the workers' processes."""
    home, port = _find_spark_home(), _free_port()
    address, log = f"spark://127.0.0.1:{port}", folder / "cluster.log"
    environment = {**os.environ, "SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", **environment}
    environment.pop("SPARK_CONF_DIR", None)  # urnlda's would silence the lines that are awaited.

    def wait_for(text, times):
        deadline = time.monotonic() + 120
        while log.read_text().count(text) < times:
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)

    with ExitStack() as cleanup, log.open("a") as output:

        def start(kind, *flags):
            command = [f"{home}/bin/spark-class", f"org.apache.spark.deploy.{kind}"]
            command += ["--host", "127.0.0.1", "--webui-port", "0", *flags]
            process = psutil.Popen(command, env=environment, stdout=output, stderr=output)
            cleanup.callback(kill_tree, process)
            return process

        environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        start("master.Master", "--port", port)
        wait_for("ALIVE", 1)
        workers = [
            start("worker.Worker", "-c", "1", "-m", memory, "-d", folder / name, address)
            for name in ("first", "second")
        ]
        wait_for("Successfully registered", 2)
        yield address, workers
