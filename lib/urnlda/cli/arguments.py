"""Flags, and the settings that they stand for."""

import argparse
import contextlib
import os
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn, get_args

from urnlda.errors import SettingsError
from urnlda.notices import warn
from urnlda.settings import OFF, SettingsLike, fields, or_off
from urnlda.stored.documents import checked_run_id

_FLAGS = {
    "events": {
        "--user-col": ("events.user_col", "NAME"),
        "--item-col": ("events.item_col", "NAME"),
        "--time-col": ("events.time_col", "NAME"),
        "--weight-col": ("events.weight_col", "NAME"),
        "--rating-col": ("events.rating_col", "NAME"),
        "--title-col": ("events.title_col", "NAME"),
        "--event-col": ("events.event_col", "NAME"),
        "--since": ("events.since", "TIME"),
        "--until": ("events.until", "TIME"),
        "--exclude-items": ("events.exclude_items", "P"),
        "--exclude-users": ("events.exclude_users", "P"),
    },
    "training": {
        "--topics": ("model.topics", "N|auto"),
        "--sweeps": ("training.sweeps", "N"),
        "--seed": ("training.seed", "N"),
        "--sampler": ("training.sampler", "NAME"),
        "--engine": ("training.engine", "spark|local"),
        "--blocks": ("training.blocks", "N"),
    },
    "topics": {
        "--name-col": ("topics.name_cols", "C"),
        "--item-level": ("items.level_col", "C"),
        "--value-col": ("events.value_col", "C"),
        "--curation": ("topics.curation", "F.toml"),
    },
    "results": {
        "--candidates": ("recommend.candidates", "P"),
        "--output-table": ("output.table", "CATALOG.SCHEMA"),
        "--rules": ("recommend.rules", "F.toml"),
    },
    "audiences": {"--size": ("audience.size", "N")},
}
"""By their heading in the help: the flags that stand for a setting, and the shape of each value."""
MODEL_JOBS = ("score", "audience", "evaluate", "draft-curation", "report")
_TARGETS = "audience_id, item_id: the items that each audience is wanted for"
_EPILOG = (
    "P is a path (Parquet, CSV or JSON lines: a file or a folder) or table:NAME. "
    "To do without an input that the previous run had, give its flag the value none. "
    "Exit status: 0 done, 2 bad input or settings, 3 refused by the gate. "
    "Progress goes to stderr."
)


class _Once(argparse.Action):
    """A flag that takes one value, and may be given only once."""

    def __call__(
        self, _: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        if (earlier := getattr(namespace, self.dest, None)) is not None:
            if self.metavar in ("P", "F.toml") and or_off(value) not in (earlier, OFF):
                raise SettingsError(f"{flag} is given twice, and takes one. Join the two into one.")
            warn(f"{flag} is given twice. Using {value!r}, and not {earlier!r}.")
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See `{self.prog} --help`.")


def _add_settings(job: argparse.ArgumentParser, *headings: str, **some: str) -> None:
    """Add all the flags under each of `headings`, and then `some` under headings of their own."""
    known = dict(fields())
    every = {flag: each for flags in _FLAGS.values() for flag, each in flags.items()}
    for title in (*headings, *some):
        group = job.add_argument_group(title)
        for flag in some[title].split() if title in some else _FLAGS[title]:
            name, shape = every[flag]
            name = "tune.sweeps" if (title, flag) == ("search", "--sweeps") else name
            field = known[name]
            is_list = field.default == []
            more = "" if field.default is None else f" Default: {field.default}."
            text = f"{field.description}{' May be repeated.' if is_list else more}"
            action: Any = "append" if is_list else None
            group.add_argument(flag, dest=name, metavar=shape, help=text, action=action)
    group = job.add_argument_group("any setting (docs/settings.md lists them)")
    group.add_argument(
        "--config", metavar="F.toml", help="Settings from a file. Flags win over it."
    )
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="section.key=value",
        help="One setting, such as events.repeats=log. May be repeated.",
    )


def _add_output(job: argparse.ArgumentParser, text: str, *, required: bool) -> None:
    job.add_argument("--output", required=required, metavar="DIR", help=text)
    job.add_argument("--run-id", metavar="ID", help="The run's folder in DIR. Default: the time.")
    job.add_argument("--replace", action="store_true", help="Replace a finished run of this id.")


def _add_sources(job: argparse.ArgumentParser, *, edges: bool, required: bool = True) -> None:
    columns = "user_id, item_id [, timestamp, weight, title]"
    job.add_argument("--events", required=required, metavar="P", help=columns)
    if edges:
        columns = "src, dst [, weight]: src takes evidence from dst. Repeat it to mix graphs."
        job.add_argument("--edges", action="append", default=[], metavar="P", help=columns)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="urnlda",
        description="Topics and user profiles from an activity log and an item similarity graph.",
        epilog="Start with `urnlda demo`. Each job has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"urnlda {version('urnlda')}")
    jobs = parser.add_subparsers(dest="job", metavar="JOB", required=True)

    def add_job(name: str, text: str) -> argparse.ArgumentParser:
        job = jobs.add_parser(name, help=text, description=text, epilog=_EPILOG, allow_abbrev=False)
        if name in MODEL_JOBS:
            text = "A run, or an output folder."
            job.add_argument("--model", required=True, metavar="RUN", help=text)
        return job

    job = add_job("demo", "Train on a small invented shop, and print its topics.")
    _add_output(job, "Keep the run in this folder.", required=False)
    _add_settings(job, "training")

    job = add_job("train", "Learn topics and a profile for each user, and publish them as Parquet.")
    _add_sources(job, edges=True)
    job.add_argument(
        "--items", metavar="P", help="item_id [, title, any --name-col or --item-level]"
    )
    _add_output(job, "The folder of runs, which also holds latest.json.", required=True)
    text = "Start from this run's model. `latest` is the previous run in DIR, if there is one."
    job.add_argument("--warm-start", metavar="RUN|latest", help=text)
    job.add_argument("--force-publish", action="store_true", help="Publish what the gate refuses.")
    _add_settings(job, "events", "training", "topics", "results")

    job = add_job("backtest", "Train before a date, and score recommendations on the days after.")
    _add_sources(job, edges=True)
    job.add_argument("--items", metavar="P", help="As for train.")
    job.add_argument("--cut", required=True, metavar="DATE", help="Training ends here.")
    job.add_argument("--days", type=int, metavar="N", help="The days that are scored. Default: 28.")
    text = (
        "On a cluster, a folder for checkpoints that every executor reaches. Nothing stays in it."
    )
    job.add_argument("--output", metavar="DIR", help=text)
    job.add_argument("--targets", metavar="P", help=f"{_TARGETS}. Their audiences are scored too.")
    _add_settings(job, "events", "training", "topics", "audiences", results="--candidates --rules")

    job = add_job("score", "Publish profiles and recommendations from a model, with no training.")
    _add_sources(job, edges=False)
    _add_output(job, "The folder of scored runs, which is not that of the model.", required=True)
    _add_settings(job, "events", results="--candidates --output-table", engine="--engine")

    job = add_job("audience", "Publish the users who are likeliest to take some items next.")
    _add_sources(job, edges=False)
    job.add_argument("--targets", required=True, metavar="P", help=_TARGETS)
    _add_output(job, "The folder of audiences' runs, which is not the model's.", required=True)
    _add_settings(job, "events", "audiences", results="--output-table", engine="--engine")

    job = add_job("forget", "Remove some users from every run in a folder, and from its tables.")
    job.add_argument("--users", required=True, metavar="P", help="user_id: the users to remove.")
    job.add_argument("--output", required=True, metavar="DIR", help="The folder of runs.")
    _add_settings(job, results="--output-table", engine="--engine")

    job = add_job("build-graph", "Make edges from what a catalogue has, or from shared users.")
    kinds = ("text", "tags", "embedding", "events")
    job.add_argument("--from", dest="kind", required=True, choices=kinds, help="What to compare.")
    job.add_argument("--items", metavar="P", help="The catalogue, for text, tags or embedding.")
    text = "The catalogue's column that holds them. Repeat it to combine several."
    job.add_argument("--feature-col", action="append", metavar="C", help=text)
    _add_sources(job, edges=False, required=False)
    job.add_argument("--output", required=True, metavar="P", help="The folder of Parquet to write.")
    _add_settings(job, "events", engine="--engine")

    job = add_job("evaluate", "Score a model on held-out events, as one JSON object on stdout.")
    _add_sources(job, edges=False)
    text = "The events to predict. Default: a share of --events, which the model may have seen."
    job.add_argument("--held-out", metavar="P", help=text)
    _add_settings(job, "events", split="--seed", engine="--engine")

    job = add_job("tune", "Choose settings on a validation split, and say whether the graph helps.")
    _add_sources(job, edges=True)
    job.add_argument("--output", required=True, metavar="F.toml", help="A file for --config.")
    _add_settings(job, "events", search="--topics --seed --sampler --sweeps", engine="--engine")

    job = add_job("draft-curation", "Print a curation file that lists a run's themes and topics.")
    _add_settings(job, engine="--engine")

    job = add_job(
        "compile", "Compile all that a loaded model needs, as a service's image is built."
    )
    _add_settings(job)

    job = add_job("report", "Write a run's report.html again.")
    _add_settings(job, engine="--engine")
    return parser


def check_together(args: argparse.Namespace) -> None:
    """Check what argparse cannot check: flags that depend on one another."""
    if getattr(args, "run_id", None) is not None:
        checked_run_id(args.run_id)
    if args.job == "build-graph":
        needed = {"--events": args.events}
        if args.kind != "events":
            needed = {"--items": args.items, "--feature-col": args.feature_col}
        if missing := [flag for flag, value in needed.items() if not value]:
            raise SettingsError(f"--from {args.kind} needs {' and '.join(missing)}.")
        for what in ("items", "users"):
            if args.kind != "events" and vars(args)[f"events.exclude_{what}"]:
                raise SettingsError(f"--exclude-{what} needs --from events. Or give it to train.")
    if args.job == "tune" and (
        Path(args.output).is_dir() or not os.access(Path(args.output).parent, os.W_OK)
    ):
        raise SettingsError(
            f"Cannot write {args.output}. Give --output a file in a local folder that exists."
        )


def settings_layers(args: argparse.Namespace) -> list[SettingsLike]:
    """Return the layers of settings: the file, then --set, then the named flags."""
    flags = {name: value for name, value in vars(args).items() if "." in name and value is not None}
    return [args.config, dict(map(_assignment, args.set)), flags]


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"--set {text} has no value. Write --set section.key=value.")
    name, field = name.strip(), dict(fields()).get(name.strip())
    if field and type(None) in get_args(field.annotation) and value == "":
        return name, None
    if value.startswith(("'", '"')):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return name, tomllib.loads(f"value = {value}")["value"]
    return name, value
