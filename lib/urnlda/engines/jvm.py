"""Finding Java, and starting Spark's JVM quickly."""

import contextlib
import hashlib
import logging
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import pyspark
from pyspark import SparkContext

from urnlda.errors import PlatformError

log = logging.getLogger(__name__)

_OWN_CONF = Path(__file__).parent / "conf"
_SECONDS_TO_ARCHIVE = 300
_OUT_OF_HEAP = 3  # the status with which -XX:+ExitOnOutOfMemoryError ends a JVM


def require_java() -> str:
    """Check that Java is there, and return what it says of its version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', said)
    if not version or int(version[1]) < 17:
        raise PlatformError(
            f"Spark needs Java 17 or later, and {'JAVA_HOME' if home else 'the PATH'} has "
            f"{'an older one' if version else 'none'}. Install it with "
            "`sudo apt-get install openjdk-17-jre-headless` (Debian, Ubuntu) or "
            "`brew install --cask temurin@17` (macOS), or run `./spark-submit.sh demo` once, "
            "which fetches one. `--engine local` needs none."
        )
    return said


def has_arrow(context: SparkContext) -> bool:
    """Tell whether the JVM can use Arrow. The one in Spark 3.5 cannot on Java 21 or later."""
    if not context.version.startswith("3."):
        return True
    try:
        cast(Any, context._jvm).org.apache.arrow.memory.util.MemoryUtil.directBuffer(0, 0)
    except Exception as error:
        return "DirectByteBuffer" not in str(error)
    return True


def require_arrow(context: SparkContext) -> None:
    if not has_arrow(context):
        java = cast(Any, context._jvm).System.getProperty("java.specification.version")
        raise PlatformError(
            f"Spark {context.version} cannot exchange rows with Python on Java {java}, so it can "
            "use no table, DataFrame or remote store. Point JAVA_HOME at Java 17, or use Spark 4."
        )


def _prepend(variable: str, words: list[str], default: str = "") -> None:
    os.environ[variable] = f"{shlex.join(words)} {os.environ.get(variable, default)}"


@contextlib.contextmanager
def launch_options(*, is_small: bool) -> Iterator[None]:
    """Set the options of a JVM that this process starts: urnlda's, unless the site has its own.

    With URNLDA_JVM_CACHE, the classes that the first job loads are archived there, which nearly
    halves every later start.
    """
    if is_small:  # The optimising compiler would keep a core busy, and never be repaid.
        _prepend("SPARK_SUBMIT_OPTS", ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"])
    java, cache = require_java(), os.environ.get("URNLDA_JVM_CACHE")
    site = Path(os.environ.get("SPARK_HOME", os.devnull), "conf", "spark-defaults.conf")
    if site.exists() or "SPARK_CONF_DIR" in os.environ:
        yield
        return
    if not cache or not os.access(Path(cache).parent, os.W_OK):
        os.environ["SPARK_CONF_DIR"] = str(_OWN_CONF)
        yield
        return
    # The JVM archives nothing if a folder on its class path has files, as a conf folder does.
    Path(cache, "conf").mkdir(parents=True, exist_ok=True)
    os.environ["SPARK_CONF_DIR"] = f"{cache}/conf"
    defaults = ["--properties-file", str(_OWN_CONF / "spark-defaults.conf")]
    is_usual = not re.search(
        "class-?path", os.environ.get("PYSPARK_SUBMIT_ARGS", ""), re.IGNORECASE
    )
    _prepend("PYSPARK_SUBMIT_ARGS", defaults, "pyspark-shell")
    facts = f"{java} {pyspark.__file__} {pyspark.__version__} {os.environ.get('SPARK_HOME')}"
    archive = Path(cache, f"{hashlib.sha256(facts.encode()).hexdigest()[:16]}.jsa")
    draft, records = archive.with_suffix(f".{os.getpid()}"), is_usual and not archive.exists()
    sharing = f"ArchiveClassesAtExit={draft}" if records else f"SharedArchiveFile={archive}"
    # Without -Xlog:disable, the JVM would say on stdout which classes it passed over.
    logs = f"-Dlog4j2.configurationFile={(_OWN_CONF / 'log4j2.properties').as_uri()}"
    _prepend("SPARK_SUBMIT_OPTS", ["-Xlog:disable", logs, f"-XX:{sharing}"])
    try:
        yield
        if records:
            _finish_archive(draft, archive)
    finally:
        if records and SparkContext._gateway:  # Its last act would be to archive a failed job.
            _end_jvm(is_patient=False)
        draft.unlink(missing_ok=True)


def ran_out_of_heap() -> bool:
    """Tell whether the JVM that this process started has ended for lack of heap."""
    process = getattr(SparkContext._gateway, "proc", None)
    with contextlib.suppress(subprocess.TimeoutExpired):  # Its sockets close just before it ends.
        return bool(process and process.wait(1) == _OUT_OF_HEAP)
    return False


def _end_jvm(*, is_patient: bool) -> bool:
    """End the JVM, and tell whether it ended well."""
    gateway: Any = SparkContext._gateway
    cast(Any, SparkContext)._gateway = cast(Any, SparkContext)._jvm = None
    gateway.shutdown()
    gateway.proc.stdin.close()
    try:
        return bool(gateway.proc.wait(_SECONDS_TO_ARCHIVE if is_patient else 2) == 0)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()
        return False


def _finish_archive(draft: Path, archive: Path) -> None:
    log.info("Saving the classes that Spark loaded, so that it starts faster. This happens once.")
    if _end_jvm(is_patient=True) and draft.exists():
        draft.replace(archive)
    else:
        archive.touch()  # The JVM passes over an empty one, and no later job tries again.
