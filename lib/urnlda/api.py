"""The jobs, for a caller who has DataFrames or paths."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from urnlda.dataflow.frames import library_of
from urnlda.errors import InputError, ModelError
from urnlda.inputs.sources import Table
from urnlda.pipelines import audience as choosing
from urnlda.pipelines import forget as forgetting
from urnlda.pipelines import score as scoring
from urnlda.pipelines import train as training
from urnlda.pipelines.job_engine import job_engine
from urnlda.pipelines.reading import Sources
from urnlda.publishing.attempt import PublishedRun, Target
from urnlda.settings import SettingsLike, resolve
from urnlda.stored.manifest import Manifest
from urnlda.stored.reader import open_run
from urnlda.tables.registry import TABLES

Path = str | os.PathLike[str]


class Run:
    """A run's folder as `path`, its `manifest.json` as `manifest`, and each table by its name.

    It also has `run_id`. A table is read when it is asked for, as the kind of DataFrame that the
    events were.
    """

    def __init__(self, path: str, manifest: Manifest, read: Callable[[str], Any]) -> None:
        self.path, self.manifest, self._read = path, manifest, read

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def __fspath__(self) -> str:
        return self.path

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *TABLES]

    def __getattr__(self, name: str) -> Any:
        if name not in TABLES:
            raise AttributeError(f"'Run' object has no attribute {name!r}")
        if name not in self.manifest["tables"]:
            has = ", ".join(self.manifest["tables"])
            raise ModelError(f"The run at {self.path} has no table {name}. It has: {has}.")
        return self._read(f"{self.path}/{name}")

    @property
    def run_id(self) -> str:
        return str(self.manifest["run_id"])


def _usual_engine(tables: Sequence[Table]) -> SettingsLike:
    """Choose the local engine, unless a table is one of Spark's own DataFrames."""
    return None if "pyspark" in map(library_of, tables) else {"training.engine": "local"}


def train(
    events: Table,
    edges: Table | Sequence[Table] | None = None,
    items: Table | None = None,
    *,
    output: Path,
    settings: SettingsLike = None,
    run_id: str | None = None,
    warm_start: Path | None = None,
    curation: Path | None = None,
    rules: Path | None = None,
    replace: bool = False,
    force_publish: bool = False,
) -> Run:
    """Train on `events`, and publish a run under `output`, as the `train` command does.

    Each table is a path, or a DataFrame of Spark, pandas, polars or Arrow. The run's tables come
    back as the kind that the events are, or as pandas for a path. A Spark DataFrame's own session
    is used, and is neither stopped nor reconfigured.

    Spark is also used for a `table:`, a Delta table or a Hadoop URI, or if the settings ask for it.
    Otherwise no JVM starts. Progress goes to the logger `urnlda`, at level INFO.

    `edges` may be a list. `settings` is a mapping like `{"model": {"topics": 50}}` or
    `{"model.topics": 50}`, or the path of a TOML file. `warm_start` is a run or "latest".
    `curation` and `rules` are TOML files. To do without an input that the previous run had, give
    "none" in its place.
    """
    given: list[Any] = list(edges) if isinstance(edges, list | tuple) else [edges]
    sources = Sources.of(events, given, items)
    tables = [events, *sources.edges, sources.items]
    start = None if warm_start is None else os.fspath(warm_start)
    files = {"topics.curation": curation, "recommend.rules": rules}
    chosen = resolve(
        _usual_engine(tables), settings, {k: os.fspath(v) for k, v in files.items() if v}
    )
    target = Target(os.fspath(output), run_id, replace, force_publish)
    with job_engine(
        [*tables, output, start], chosen, owns_session=False, output=target.folder
    ) as engine:
        published = training.train(engine, sources, target, chosen, start)
        return Run(*published, engine.frame_reader(events))


def score(
    events: Table,
    model: Path,
    *,
    output: Path,
    settings: SettingsLike = None,
    run_id: str | None = None,
    replace: bool = False,
) -> Run:
    """Publish profiles and recommendations for the users of `events`, as the `score` command does.

    `model` is a run of `train`, its folder, or an output folder for its latest run.
    """
    target = Target(os.fspath(output), run_id, replace)
    return _with_model(scoring.score, model, {"events": events}, target, settings)


def audience(
    events: Table,
    model: Path,
    targets: Table,
    *,
    size: int | None = None,
    output: Path,
    settings: SettingsLike = None,
    run_id: str | None = None,
    replace: bool = False,
) -> Run:
    """Publish the users who are likeliest to take some items next, as the `audience` command does.

    `targets` has `audience_id, item_id`, and `size` is `audience.size`: the users in each audience.
    `model` is as for `score`.
    """
    target = Target(os.fspath(output), run_id, replace)
    sized = None if size is None else {"audience.size": size}
    tables = {"events": events, "targets": targets}
    return _with_model(choosing.audience, model, tables, target, settings, sized)


def forget(users: Table, *, output: Path, settings: SettingsLike = None) -> dict[str, int]:
    """Remove some users from every run under `output`, as the `forget` command does.

    `users` has a column `user_id`. Returns the number of rows that each table lost.
    """
    return forgetting.forget(users, os.fspath(output), [settings], owns_session=False)


def _with_model(
    job: Callable[..., PublishedRun],
    model: Path,
    tables: dict[str, Table],
    target: Target,
    *layers: SettingsLike,
) -> Run:
    """Run a job on a stored model, with the caller's settings over the inherited ones."""
    if not isinstance(model, str | os.PathLike):
        call = f"{job.__name__}(events, model, {'targets, ' * ('targets' in tables)}output=...)"
        raise InputError(f"The model is a {type(model).__name__}. Call {call}.")
    places = [*tables.values(), model, target.folder]
    usual = _usual_engine(places)
    # The event types may be the model's, which is not open yet.
    own = resolve(usual, *layers, {"events.event_col": None})
    with job_engine(places, own, owns_session=False, output=target.folder) as engine:
        stored = open_run(engine, os.fspath(model))
        chosen = resolve(stored.inherited_settings(), usual, *layers)
        published = job(engine, stored, *tables.values(), target, chosen)
        return Run(*published, engine.frame_reader(tables["events"]))
