"""Each job's flags, handed to its pipeline, and its result, printed."""

import argparse
import itertools
import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

from urnlda.cli import demo_shop
from urnlda.cli.arguments import MODEL_JOBS, settings_layers
from urnlda.cli.status import failure_recorded
from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import Files, writing
from urnlda.dataflow.frames import reading
from urnlda.dataflow.parquet import read_table
from urnlda.errors import InputError, SettingsError, printable
from urnlda.notices import warn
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
from urnlda.publishing.attempt import PublishedRun, Target
from urnlda.report.page import SHOWN_TABLES, write_report
from urnlda.serving import load
from urnlda.settings import Settings, or_off, resolve
from urnlda.stored.documents import REPORT
from urnlda.stored.reader import open_run, read_model
from urnlda.topics.draft import draft_curation

log = logging.getLogger(__name__)

_TOPICS_SHOWN, _TOPICS_PER_THEME = 50, 3


def _from_tables(engine: Engine, args: argparse.Namespace) -> None:
    """Run a job that needs no stored model."""
    settings = resolve(*settings_layers(args))
    if args.job == "build-graph":
        table = args.events if args.kind == "events" else args.items
        columns = list(dict.fromkeys(args.feature_col or ()))
        build_graph(engine, table, args.kind, columns, args.output, settings)
        return
    sources = Sources.of(args.events, args.edges, getattr(args, "items", None))
    match args.job:
        case "train":
            target = Target(args.output, args.run_id, args.replace, args.force_publish)
            run = train(engine, sources, target, settings, args.warm_start)
            print_summary(engine.files(run.path), run)
            print(f"\nBrowse them in {run.path}/{REPORT}")
        case "backtest":
            days = DAYS if args.days is None else args.days
            result = backtest(engine, sources, args.cut, days, settings, args.output, args.targets)
            print(json.dumps(result, indent=2), flush=True)
            log.info("%s", result["verdict"])
        case "tune":
            tuned = tune(engine, sources, settings)
            Path(args.output).write_text(tuned.as_toml(), encoding="utf-8")
            print(*tuned.findings, f"Use it with: train --config {args.output}", sep="\n")


def _from_model(engine: Engine, args: argparse.Namespace) -> None:
    """Run a job on `--model`, whose settings lie under the job's own."""
    stored = open_run(engine, args.model)
    settings = resolve(stored.inherited_settings(), *settings_layers(args))
    match args.job:
        case "score":
            target = Target(args.output, args.run_id, args.replace)
            score(engine, stored, args.events, target, settings)
        case "audience":
            target = Target(args.output, args.run_id, args.replace)
            audience(engine, stored, args.events, args.targets, target, settings)
        case "evaluate":
            scores = evaluate(engine, stored, args.events, args.held_out, settings)
            print(json.dumps(scores, indent=2))
        case "draft-curation":
            text = draft_curation(read_model(engine, stored).published())
            sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the terminal is.
        case "report":
            model, files = read_model(engine, stored).published(), engine.files(stored.path)
            with reading(stored.path):
                for name in {*SHOWN_TABLES} & {*stored.manifest["tables"]}:
                    read_table(files, f"{stored.path}/{name}")
            with writing(stored.path):
                print(write_report(files, stored.path, stored.manifest, model))


def _demo(engine: Engine, args: argparse.Namespace) -> None:
    shop, settings = demo_shop.shop(), resolve(demo_shop.SETTINGS, *settings_layers(args))
    with tempfile.TemporaryDirectory(prefix="urnlda-demo-") as temporary:
        target = Target(args.output or temporary, args.run_id, args.replace)
        run = train(engine, shop, target, settings)
        print_summary(engine.files(run.path), run)
    if args.output:
        saved = demo_shop.save(shop, engine.files(args.output), args.output)
        print(f"\nThe shop's own tables are in {saved}")
    else:
        print("\nThat run was temporary. Add --output DIR to keep its tables and its report.")


def _compile(args: argparse.Namespace) -> None:
    """Train the demo and ask its model everything, which leaves the kernels in their cache."""
    shop = demo_shop.shop()
    settings = resolve(demo_shop.SETTINGS, {"training.engine": "local"})
    with (
        tempfile.TemporaryDirectory() as folder,
        job_engine([], settings, owns_session=True) as engine,
    ):
        model = load(train(engine, shop, Target(folder), settings).path)
    items, times = (shop.events[name][:20] for name in ("item_id", "timestamp"))
    model.similar(items[0].as_py())
    methods = model.profile, model.themes, model.explain, model.recommend, model.rows
    for method, weights, own in itertools.product(methods, (None, [1] * 20), (None, times)):
        method(items, weights=weights, timestamps=own)
    model.profile(items, timestamps=times, recent=True)
    print("The kernels are compiled.")


def _forget(args: argparse.Namespace) -> None:
    removed = forget(args.users, args.output, settings_layers(args), owns_session=True)
    for table, rows in removed.items():
        print(f"{rows:12,}  {printable(table)}")
    print(f"Removed {sum(removed.values()):,} rows.")
    log.info("The next run will have them again, unless they leave its events or are excluded.")


def run_job(args: argparse.Namespace) -> None:
    if own := {"forget": _forget, "compile": _compile}.get(args.job):  # They choose their engine.
        own(args)
        return
    names = ["events", "items", "held_out", "targets", "model", *["output"] * (args.job != "tune")]
    places = [getattr(args, name, None) for name in names] + getattr(args, "edges", [])
    places = [or_off(each) or None for each in places]
    if getattr(args, "warm_start", None) != "latest":
        places.append(getattr(args, "warm_start", None))
    runs = args.output if args.job in ("demo", "train", "score", "audience", "backtest") else None
    try:
        settings = resolve(*settings_layers(args), {"events.event_col": None})
    except SettingsError:  # It is raised again where it can be recorded.
        settings = Settings()
    job = _demo if args.job == "demo" else _from_model if args.job in MODEL_JOBS else _from_tables
    with (
        job_engine(places, settings, owns_session=True, output=runs) as engine,
        failure_recorded(args, engine.files),
    ):
        job(engine, args)


def print_summary(files: Files, run: PublishedRun) -> None:
    try:
        themes, topics = (_by_size(files, run, name) for name in ("theme", "topic"))
    except InputError as error:  # The run is published, so the job has not failed.
        warn(str(error))
        return
    # As on the page, themes lead only where they hold two topics each, on average.
    if 1 < len(themes) <= sum(each.get("theme_id") is not None for each in topics) / 2:
        print(f"\ntheme  share  {'name':{MAX_NAME_LENGTH}}  members  largest topics")
        for row in themes:
            names = [each["name"] for each in topics if each["theme_id"] == row["theme_id"]]
            if rest := names[_TOPICS_PER_THEME:]:
                names[_TOPICS_PER_THEME:] = [f"and {len(rest)} more"]
            text = f"{row['name']:{MAX_NAME_LENGTH}}  {row['n_members']:7,}  {' · '.join(names)}"
            print(f"{row['theme_id']:5} {row['share']:6.1%}  {_printable(text)}")
    print(f"\ntopic  share  {'name':{MAX_NAME_LENGTH}}  top items")
    for row in topics[:_TOPICS_SHOWN]:
        text = _printable(f"{row.get('name', ''):{MAX_NAME_LENGTH}}  {row['label']}")
        marks = "".join(
            f"  [{each}]" for each in (row["flag"], row.get("hidden") and "hidden") if each
        )
        print(f"{row['topic_id']:5} {row['share']:6.1%}  {text}{marks}")
    if len(topics) > _TOPICS_SHOWN:
        print(f"and {len(topics) - _TOPICS_SHOWN:,} smaller topics, in {run.path}/topics")


def _by_size(files: Files, run: PublishedRun, kind: str) -> list[dict[str, Any]]:
    if f"{kind}s" not in run.manifest["tables"]:
        return []
    with reading(f"{run.path}/{kind}s"):
        table = read_table(files, f"{run.path}/{kind}s")
    return table.sort_by([("share", "descending"), (f"{kind}_id", "ascending")]).to_pylist()


def _printable(text: str) -> str:
    """Replace what could steer the terminal, or what it cannot show. Joiners are spelling."""
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(each if each.isprintable() or each in "\u200c\u200d" else "?" for each in text)
    return text.encode(encoding, "replace").decode(encoding)
