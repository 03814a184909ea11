"""Which engine a job gets. pyspark is imported only once it is known to be needed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from urnlda.dataflow.engine import Engine, ScratchFolder
from urnlda.dataflow.files import LocalFiles, has_scheme, is_on_a_store
from urnlda.dataflow.frames import library_of
from urnlda.dataflow.threads import driver_threads
from urnlda.engines.local import LocalEngine
from urnlda.engines.remote import is_connect, is_remote, remote_session
from urnlda.errors import InputError, require_extra
from urnlda.inputs.listing import lake_format
from urnlda.settings import Settings

_SMALL_BYTES = 16 << 20


def _site_has_a_default_file_system() -> bool:
    """Tell whether the site sets a default file system.

    If so, a path with no scheme is not a local one, and only Hadoop knows where it leads.
    """
    said = os.environ.get("PYSPARK_SUBMIT_ARGS", "")
    for variable, name in (
        ("HADOOP_CONF_DIR", "core-site.xml"),
        ("SPARK_CONF_DIR", "core-site.xml"),
        ("SPARK_CONF_DIR", "spark-defaults.conf"),
        ("SPARK_HOME", "conf/core-site.xml"),
        ("SPARK_HOME", "conf/spark-defaults.conf"),
    ):
        with suppress(KeyError, OSError):
            said += Path(os.environ[variable], name).read_text(errors="replace")
    return "fs.default" in said or "--properties-file" in said


def _is_spark_location(path: str) -> bool:
    if path.startswith("table:") or is_on_a_store(path):
        return True
    is_table = bool(lake_format(LocalFiles(), LocalFiles().matches(path)))
    return is_table or (not has_scheme(path) and _site_has_a_default_file_system())


def _paths(places: Iterable[object], settings: Settings) -> list[str]:
    excluded = settings.events.exclude_items, settings.events.exclude_users
    # With no scheme, these two are on the driver's disk, whatever the site's default is.
    edited = filter(
        is_on_a_store, filter(None, (settings.recommend.rules, settings.topics.curation))
    )
    named = (*places, *excluded, settings.recommend.candidates, *edited)
    return [os.fspath(each) for each in named if isinstance(each, str | os.PathLike) and each]


def needs_spark(places: Iterable[object], settings: Settings) -> bool:
    """Tell whether a job needs Spark. `places` are the job's tables and folders."""
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # Its JVM expects a job.
    return (
        settings.training.engine == "spark"
        or bool(settings.output.table)
        or is_submitted
        or any(map(_is_spark_location, _paths(places, settings)))
    )


def _is_small(events: str | None) -> bool:
    """Tell whether the job has no log, or one local file of a few million rows at most."""
    return events is None or (os.path.isfile(events) and os.path.getsize(events) < _SMALL_BYTES)


def _session(places: list[Any], settings: Settings, *, is_own: bool) -> AbstractContextManager[Any]:
    if frames := [each for each in places if library_of(each) == "pyspark"]:
        if wrong := [each for each in frames if not hasattr(type(each), "mapInArrow")]:
            kind = type(wrong[0]).__name__
            raise InputError(f"A {kind} is not a table. Give a DataFrame or a path.")
        return nullcontext(frames[0].sparkSession)
    if is_remote():
        return remote_session()
    from urnlda.engines import session

    if not is_own:
        return nullcontext(session.callers_session())
    has_table = any(each.startswith("table:") for each in _paths(places, settings))
    needs_catalog = has_table or bool(settings.output.table)
    return session.job_session(needs_catalog=needs_catalog, is_small=_is_small(places[0]))


@contextmanager
def open_engine(
    places: list[Any], settings: Settings, *, owns_session: bool, scratch: ScratchFolder
) -> Iterator[Engine]:
    """Open the engine that a job needs, given its tables and folders with the events first.

    A command owns its session, and a caller of the API keeps theirs.
    """
    if not ("pyspark" in map(library_of, places) or needs_spark(places, settings)):
        with LocalEngine(driver_threads(settings.training)) as local:
            yield local
        return
    require_extra("pyspark", "spark", "Spark's engine, a catalog, a Delta table or a remote store")
    with _session(places, settings, is_own=owns_session) as spark:
        opened: AbstractContextManager[Engine]
        if is_connect(spark):
            from urnlda.engines.connect import connect_engine

            opened = connect_engine(spark, settings, scratch)
        else:
            from urnlda.engines.spark import SparkEngine

            opened = SparkEngine(spark, driver_threads(settings.training))
        with opened as engine:
            yield engine
