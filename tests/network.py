"""Hosts of their own on a private network. The caller is root, inside `unshare --net`."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil

from servers import kill_tree, minio, spark_options, standalone

HUB, HOSTS = "10.0.0.1", ("10.0.0.2", "10.0.0.3")


def _run(script, prefix=()):
    subprocess.run([*prefix, "sh", "-ec", script], check=True)


@contextmanager
def private_hosts(hidden):
    """Gives each one's address, and the words that run a command on it.

    A host has an empty disk of its own in place of the folder `hidden`.
    """
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run it in `unshare --net`."
    _run("ip link set lo up; ip link add name hub type bridge")
    _run(f"ip address add {HUB}/24 dev hub; ip link set dev hub up")
    with ExitStack() as cleanup:
        hosts = []
        for number, address in enumerate(HOSTS):
            script = 'mount -t tmpfs none "$0" && echo && exec sleep infinity'
            command = ["unshare", "--net", "--mount", "sh", "-c", script, hidden]
            holder = psutil.Popen(command, stdout=subprocess.PIPE)
            cleanup.callback(kill_tree, holder)
            assert holder.stdout.readline()
            prefix = ["nsenter", "--net", "--mount", f"--target={holder.pid}"]
            _run(f"ip link add name host{number} type veth peer name eth0 netns {holder.pid}")
            _run(f"ip link set dev host{number} master hub up")
            _run(f"ip address add {address}/24 dev eth0; ip link set dev eth0 up", prefix)
            _run("ip link set dev lo up", prefix)
            hosts.append((address, prefix))
        yield hosts


def plug(number, *, is_in):
    _run(f"ip link set dev host{number} {'up' if is_in else 'down'}")


def bytes_carried():
    """To the hosts, and from them. What goes from one host to the other counts in both."""
    links = [psutil.net_io_counters(pernic=True)[f"host{n}"] for n in range(len(HOSTS))]
    return sum(each.bytes_sent for each in links), sum(each.bytes_recv for each in links)


@contextmanager
def cluster(folder, hidden):
    """Spark's options for two hosts that share nothing but a MinIO, and that MinIO."""
    impatient = {
        "spark.network.timeout": "15s",
        "spark.executor.heartbeatInterval": "3s",
        "spark.network.timeoutInterval": "3s",
        "spark.shuffle.io.maxRetries": 0,
        "spark.driver.host": HUB,
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": 2,
        "spark.pyspark.python": sys.executable,
    }
    with (
        private_hosts(hidden) as hosts,
        minio(folder, HUB) as s3,
        standalone(folder, "2g", HUB, hosts, **s3.environment) as (master, _),
    ):
        yield ["--master", master, *spark_options(s3.conf | impatient)], s3
