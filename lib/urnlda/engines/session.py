"""The command line's Spark session. The Python API uses its caller's, and changes nothing."""

import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from urnlda.dataflow.outages import is_outage
from urnlda.engines.jvm import launch_options, ran_out_of_heap, require_java
from urnlda.engines.remote import is_connect
from urnlda.errors import PlatformError, TemporaryError, UrnldaError

log = logging.getLogger(__name__)

_NO_MASTER = "Application has been killed. Reason: All masters are unresponsive!"
# What the readers need, whatever the site's defaults are.
_SQL = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
}


def callers_session() -> SparkSession:
    """Return a session for a call of the API that needs Spark, and was given no DataFrame of it."""
    if not SparkSession.getActiveSession():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return SparkSession.builder.getOrCreate()


@contextmanager
def _stderr_to(file: IO[bytes]) -> Iterator[None]:
    """Redirect stderr to `file`.

    A process that starts meanwhile keeps `file` as its stderr for good.
    """
    sys.stderr.flush()
    saved = os.dup(2)
    os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _silence_errors_that_are_also_raised() -> None:
    """Keep PySpark and Py4J from printing an error, with its stack trace, before they raise it.

    This lasts as long as the process, since Py4J's threads call the JVM after the job has ended.
    """
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    # Py4J logs a broken call to the root logger. If that has no handler, Python gives it one on
    # stderr, which would also repeat every later line of ours.
    logging.basicConfig(handlers=[logging.NullHandler()])


def _start(spark_log: IO[bytes], needs_catalog: bool) -> SparkSession:
    _silence_errors_that_are_also_raised()
    try:
        with _stderr_to(spark_log):
            SparkContext._ensure_initialized()  # Starts the JVM, which holds the site's options.
            # PySpark reads this option only where spark-submit has started Python.
            if python := SparkConf().get("spark.pyspark.python"):
                os.environ["PYSPARK_PYTHON"] = python
            builder = SparkSession.builder.appName("urnlda")
            # Spark's default catalog is forgotten when the job ends.
            if needs_catalog and not SparkConf().contains("spark.sql.catalogImplementation"):
                builder = builder.enableHiveSupport()
            spark = builder.getOrCreate()
    except Exception as error:
        said = Path(spark_log.name).read_text(errors="replace") or str(error)
        causes = re.findall(r"^.*(?:Error|Exception).*$", said, re.MULTILINE) or [said]
        is_down = is_outage(said) or _NO_MASTER in said
        raise (TemporaryError if is_down else PlatformError)(
            f"Spark did not start: {causes[0].strip()[:400]} Check the Spark options."
        ) from None
    if is_connect(spark):  # By spark.api.mode.
        return spark
    # PySpark's own handler calls the JVM, which on 3.5 breaks the call that was interrupted.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for key, value in _SQL.items():
        spark.conf.set(key, value)
    if str(spark.sparkContext.master).startswith("local"):
        partitions = "spark.sql.shuffle.partitions"
        if not spark.sparkContext.getConf().contains(partitions):
            spark.conf.set(partitions, str(8 * spark.sparkContext.defaultParallelism))
    return spark


@contextmanager
def job_session(*, needs_catalog: bool = False, is_small: bool = False) -> Iterator[SparkSession]:
    """Open a session whose own messages go to a file, which is kept only if Spark fails."""
    if running := SparkSession.getActiveSession():
        yield running
        return
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # Then spark-submit has started the JVM.
    if not is_submitted:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with (
        nullcontext()
        if is_submitted or SparkContext._gateway
        else launch_options(is_small=is_small),
        tempfile.NamedTemporaryFile(prefix="urnlda-spark-", suffix=".log") as spark_log,
    ):
        spark = _start(spark_log, needs_catalog)
        try:
            yield spark
        except UrnldaError:
            raise
        except Exception:
            if not is_submitted:  # Else spark-submit has the log.
                kept = shutil.copy(spark_log.name, f"{spark_log.name}.failed")
                log.error("Spark's log is in %s", kept)
            if ran_out_of_heap():
                raise TemporaryError(
                    "Spark's driver ran out of heap. Run the job again with more --driver-memory."
                ) from None
            raise
        finally:
            with suppress(ConnectionError):  # A JVM that has ended needs no stopping.
                spark.stop()
