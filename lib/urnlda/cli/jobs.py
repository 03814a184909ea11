"""Each job's flags, handed to its pipeline, and its result, printed."""

import argparse
import contextlib
import json
import logging
import sys
import tempfile
from pathlib import Path

from urnlda.cli import demo_shop
from urnlda.cli.arguments import settings_layers
from urnlda.cli.status import failure_recorded
from urnlda.cli.terminal_summary import print_summary
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import writing
from urnlda.dataflow.frames import reading
from urnlda.dataflow.parquet import read_table
from urnlda.errors import SettingsError, printable
from urnlda.model.model_reader import read_model
from urnlda.model.stored import REPORT
from urnlda.pipelines.audience import audience
from urnlda.pipelines.backtest import DAYS, backtest
from urnlda.pipelines.build_graph import build_graph
from urnlda.pipelines.evaluate import evaluate
from urnlda.pipelines.forget import forget
from urnlda.pipelines.job_engine import job_engine
from urnlda.pipelines.reading import Sources
from urnlda.pipelines.score import score
from urnlda.pipelines.train import train
from urnlda.pipelines.tune import tune
from urnlda.report.page import SHOWN_TABLES, write_report
from urnlda.runs.attempt import Target
from urnlda.runs.stored_run import open_run
from urnlda.settings import Settings, SettingsLike, or_off, resolve
from urnlda.topics.draft import draft_curation

log = logging.getLogger(__name__)


def _train(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    sources = Sources.of(args.events, args.edges, args.items)
    target = Target(args.output, args.run_id, args.replace, args.force_publish)
    run = train(engine, sources, target, resolve(*layers), args.warm_start)
    print_summary(engine.files(run.path), run)
    print(f"\nBrowse them in {run.path}/{REPORT}")


def _score(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored, target = open_run(engine, args.model), Target(args.output, args.run_id, args.replace)
    score(engine, stored, args.events, target, resolve(stored.inherited_settings(), *layers))


def _audience(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored, target = open_run(engine, args.model), Target(args.output, args.run_id, args.replace)
    settings = resolve(stored.inherited_settings(), *layers)
    audience(engine, stored, args.events, args.targets, target, settings)


def _report(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored = open_run(engine, args.model)
    model = read_model(engine, stored.path, stored.summary).published()
    with reading(stored.path):
        for name in {*SHOWN_TABLES} & {*stored.manifest["tables"]}:
            read_table(engine.files(stored.path), f"{stored.path}/{name}")
    with writing(stored.path):
        print(write_report(engine.files(stored.path), stored.path, stored.manifest, model))


def _draft_curation(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored = open_run(engine, args.model)
    text = draft_curation(read_model(engine, stored.path, stored.summary).published())
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the terminal is.


def _demo(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    with contextlib.ExitStack() as cleanup:
        folder = args.output or cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="urnlda-demo-")
        )
        shop, target = demo_shop.shop(), Target(folder, args.run_id, args.replace)
        run = train(engine, shop, target, resolve(demo_shop.SETTINGS, *layers))
        print_summary(engine.files(run.path), run)
    if args.output:
        print(
            f"\nThe shop's own tables are in {demo_shop.save(shop, engine.files(folder), folder)}"
        )
    else:
        print("\nThat run was temporary. Add --output DIR to keep its tables and its report.")


def _build_graph(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    table, columns = (
        args.events if args.kind == "events" else args.items,
        list(dict.fromkeys(args.feature_col or ())),
    )
    build_graph(engine, table, args.kind, columns, args.output, resolve(*layers))


def _evaluate(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    stored = open_run(engine, args.model)
    settings = resolve(stored.inherited_settings(), *layers)
    print(json.dumps(evaluate(engine, stored, args.events, args.held_out, settings), indent=2))


def _backtest(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    sources = Sources.of(args.events, args.edges, args.items)
    days = DAYS if args.days is None else args.days
    result = backtest(engine, sources, args.cut, days, resolve(*layers), args.output, args.targets)
    print(json.dumps(result, indent=2), flush=True)
    log.info("%s", result["verdict"])


def _tune(engine: Engine, args: argparse.Namespace, layers: list[SettingsLike]) -> None:
    tuned = tune(engine, Sources.of(args.events, args.edges, None), resolve(*layers))
    Path(args.output).write_text(tuned.as_toml(), encoding="utf-8")
    print(*tuned.findings, f"Use it with: train --config {args.output}", sep="\n")


_JOBS = {
    "demo": _demo,
    "train": _train,
    "score": _score,
    "audience": _audience,
    "report": _report,
    "draft-curation": _draft_curation,
    "build-graph": _build_graph,
    "evaluate": _evaluate,
    "backtest": _backtest,
    "tune": _tune,
}


def _engine_settings(args: argparse.Namespace) -> Settings:
    try:
        return resolve(*settings_layers(args), {"events.event_col": None})
    except SettingsError:  # It is raised again where it can be recorded.
        return Settings()


def _forget(args: argparse.Namespace) -> None:
    removed = forget(args.users, args.output, settings_layers(args), owns_session=True)
    for table, rows in removed.items():
        print(f"{rows:12,}  {printable(table)}")
    print(f"Removed {sum(removed.values()):,} rows.")


def run_job(args: argparse.Namespace) -> None:
    if args.job == "forget":  # It learns from its folder which engine it needs.
        _forget(args)
        return
    names = (
        "events",
        "items",
        "held_out",
        "targets",
        "model",
        *(() if args.job == "tune" else ("output",)),
    )
    places = [getattr(args, name, None) for name in names] + getattr(args, "edges", [])
    places = [or_off(each) or None for each in places]
    if getattr(args, "warm_start", None) != "latest":
        places.append(getattr(args, "warm_start", None))
    runs = args.output if args.job in ("demo", "train", "score", "audience", "backtest") else None
    with (
        job_engine(places, _engine_settings(args), owns_session=True, output=runs) as engine,
        failure_recorded(args, engine.files),
    ):
        _JOBS[args.job](engine, args, settings_layers(args))
