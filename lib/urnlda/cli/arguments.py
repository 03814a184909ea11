"""Flags, and the settings that they stand for."""

import argparse
import contextlib
import tomllib
from typing import Any, NoReturn, get_args

from urnlda.errors import SettingsError
from urnlda.settings import SettingsLike, fields

_EVENT_FLAGS = {
    "--user-col": ("events.user_col", "NAME"),
    "--item-col": ("events.item_col", "NAME"),
    "--time-col": ("events.time_col", "NAME"),
    "--weight-col": ("events.weight_col", "NAME"),
    "--title-col": ("events.title_col", "NAME"),
    "--since": ("events.since", "TIME"),
    "--until": ("events.until", "TIME"),
    "--exclude-items": ("events.exclude_items", "P"),
}
_TRAINING_FLAGS = {
    "--topics": ("model.topics", "N"),
    "--sweeps": ("training.sweeps", "N"),
    "--seed": ("training.seed", "N"),
    "--sampler": ("training.sampler", "NAME"),
    "--engine": ("training.engine", "spark|local"),
    "--blocks": ("training.blocks", "N"),
}
_EPILOG = (
    "P is a path (Parquet, CSV or JSON lines: a file or a folder) or table:NAME. "
    "Exit status: 0 done, 2 bad input or settings. Progress goes to stderr."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See `{self.prog} --help`.")


def _add_settings(job: argparse.ArgumentParser, **groups: dict[str, tuple[str, str]]) -> None:
    known = dict(fields())
    for title, flags in groups.items():
        group = job.add_argument_group(title)
        for flag, (name, shape) in flags.items():
            field = known[name]
            default = "" if field.default is None else f" Default: {field.default}."
            group.add_argument(flag, dest=name, metavar=shape, help=f"{field.description}{default}")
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


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="urnlda",
        description="Topics and user profiles from an activity log and an item similarity graph.",
        epilog="Start with `urnlda demo`. Each job has its own --help.",
    )
    jobs = parser.add_subparsers(dest="job", metavar="JOB", required=True)

    def add_job(name: str, text: str) -> argparse.ArgumentParser:
        return jobs.add_parser(
            name, help=text, description=text, epilog=_EPILOG, allow_abbrev=False
        )

    demo = add_job("demo", "Train on a small invented shop, and print its topics.")
    _add_output(demo, "Keep the run in this folder.", required=False)
    _add_settings(demo, training=_TRAINING_FLAGS)

    train = add_job(
        "train", "Learn topics and a profile for each user, and publish them as Parquet."
    )
    train.add_argument(
        "--events", required=True, metavar="P", help="user_id, item_id [, timestamp, weight, title]"
    )
    train.add_argument(
        "--edges",
        action="append",
        default=[],
        metavar="P",
        help="src, dst [, weight]: src borrows evidence from dst. Repeat it to mix graphs.",
    )
    train.add_argument("--items", metavar="P", help="item_id [, title]")
    _add_output(train, "The folder of runs, which also holds latest.json.", required=True)
    _add_settings(train, events=_EVENT_FLAGS, training=_TRAINING_FLAGS)
    return parser


def settings_layers(args: argparse.Namespace) -> list[SettingsLike]:
    """The file, then --set, then the named flags."""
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
