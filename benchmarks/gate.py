"""The gate on a shop's log: a year of ordinary nights, and broken nights after two good ones."""

import contextlib
import io
import json
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from common import fill_in, markdown
from nightly import DAY, WINDOW, read_shop
from urnlda import cli

QUICK = ["--topics=20", "--sweeps=40", "--set=recommend.count=0", "--set=recommend.neighbours=0"]
QUICK += ["--set=recommend.similar=0", "--set=topics.themes=0", "--set=training.threads=1"]
QUICK += ["--set=events.trust_ids=true"]  # Else the reader would refuse respelt ids first.
FIRST_DAYS, STEPS = 30, (1, 6)
HIGHER_IS_WORSE = ("dropped_rows", "freshness", "held_out_gain")


def night(tables, output, until):
    """Train one night, and return its manifest."""
    run_id, flags = str(until.date()), [f"--since={until - WINDOW}", f"--until={until}"]
    for name, table in tables.items():
        table.to_parquet(output.with_name(f"{name}.parquet"), index=False)
        flags.append(f"--{name}={output.with_name(name)}.parquet")
    flags += [f"--output={output}", f"--run-id={run_id}", "--warm-start=latest", "--engine=local"]
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        if (status := cli.main(["train", *flags, *QUICK])) not in (0, 3):
            raise SystemExit(log.getvalue())
    return json.loads(
        (output / ("_refused" if status else "") / run_id / "manifest.json").read_text()
    )


def ordinary_nights(shop, output):
    """The window grows for half a year and then slides. Gives the worst value of each check."""
    times, values, refused, crowds = shop["events"].timestamp, defaultdict(list), [], 0
    until, nights = times.min().normalize() + FIRST_DAYS * DAY, 0
    while until <= times.max() + DAY:
        manifest = night(shop, output, until)
        for check in manifest["gate"]["checks"]:
            values[check["name"]].append(check)
        refused += [f"{until.date()} (`{name}`)" for name in failed(manifest)]
        crowds += has_crowd(manifest)
        until, nights = until + STEPS[nights % 2] * DAY, nights + 1
    rows = []
    for name, checks in values.items():
        sign = -1 if name in HIGHER_IS_WORSE else 1
        worst = min(
            checks, key=lambda each: np.inf if each["value"] is None else sign * each["value"]
        )
        rows.append(
            [f"`{name}`", len(checks), f"{worst['value']:.2f}", worst["limit"].capitalize()]
        )
    said = f"Of {nights} nights, the gate refused {', '.join(refused) or 'none'}."
    table = markdown(["check", "nights checked", "worst value", "limit"], rows)
    return f"{said} It warned of a crowd on {crowds}.\n\n{table}"


def failed(manifest):
    return {
        each["name"]: each["value"] for each in manifest["gate"]["checks"] if not each["passed"]
    }


def has_crowd(manifest):
    return any("nearly the same" in each for each in manifest["warnings"])


def changes(shop, until):
    """Each night's tables that differ from the shop's own. The last three are no faults."""
    rng, (events, edges, items, candidates) = np.random.default_rng(0), shop.values()
    users, times, ids = events.user_id.astype(str), events.timestamp, events.item_id
    others = dict(zip(users.unique(), rng.permutation(users.unique()), strict=True))
    half = sorted(others)[::2]
    swapped = users.replace(dict(zip(half, np.roll(half, 1), strict=True)))
    sellers = ids[times < until].value_counts().index
    bots = pd.MultiIndex.from_product([[f"bot-{n}" for n in range(300)], sellers[500:520]])
    bots = bots.to_frame(False, ["user_id", "item_id"])
    bots["timestamp"] = until - rng.uniform(0, 1, len(bots)) * DAY
    sale = events[times.between(until - 30 * DAY, until, "left")].assign(timestamp=until - DAY / 2)
    sale["item_id"] = sale.item_id.where(
        rng.random(len(sale)) < 0.5, rng.choice(sellers[:10], len(sale))
    )
    sale = sale.sample(frac=0.3, random_state=0)
    edited = items.title.where(rng.random(len(items)) > 0.05, "Renamed")
    spoilt = {
        "90% of the rows are missing": events.sample(frac=0.1, random_state=0),
        "The last week is missing": events[times < until - 7 * DAY],
        "Item ids are shuffled": events.assign(item_id=rng.permutation(ids)),
        "User ids are session ids": events.assign(user_id=users + times.dt.strftime("-%F")),
        "User ids are spelt `17850.0`": events.assign(user_id=users + ".0"),
        "Only the last day's are": events.assign(
            user_id=users.where(times < until - DAY, users + ".0")
        ),
        "Users have each other's events": events.assign(user_id=users.map(others)),
        "Half of the users do": events.assign(user_id=swapped),
        "The last two weeks have one item": events.assign(
            item_id=ids.where(times < until - 14 * DAY, sellers[0])
        ),
        "The last day has one item": events.assign(
            item_id=ids.where(times < until - DAY, sellers[0])
        ),
        "The clock is 30 days fast": events.assign(timestamp=times + 30 * DAY),
    }
    return {
        **{name: {"events": rows} for name, rows in spoilt.items()},
        "Titles are lost": {"items": items.assign(title="")},
        "Titles are shuffled": {"items": items.assign(title=rng.permutation(items.title))},
        "The graph is scrambled": {"edges": edges.assign(dst=rng.permutation(edges.dst))},
        "The graph has four items": {"edges": edges[edges.src.isin(sellers[100:104])]},
        "There are three candidates": {
            "candidates": candidates[candidates.item_id.isin(sellers[:3])]
        },
        "300 bots take the same 20 items": {
            "events": pd.concat([events.assign(user_id=users), bots])
        },
        "No fault: a sale, with half of its rows on ten items": {
            "events": pd.concat([events, sale])
        },
        "No fault: 5% of the titles are new": {"items": items.assign(title=edited)},
        "No fault: every title gains a brand": {
            "items": items.assign(title="Acme " + items.title.str.lower())
        },
    }


def changed_nights(shop, output, until):
    for back in (2, 1):
        night(shop, output, until - back * DAY)
    rows = []
    for name, tables in changes(shop, until).items():
        copy = shutil.copytree(output, output.with_name("copy"))
        manifest = night(shop | tables, copy, until)
        shutil.rmtree(copy)
        checks = [f"`{check}` ({value:.2f})" for check, value in failed(manifest).items()]
        outcome = "Refused" if checks else "Warned of" if has_crowd(manifest) else "Published"
        rows.append([name, outcome, ", ".join(checks)])
    return markdown(["night", "outcome", "failed checks, and their values"], rows)


def main():
    events, edges, first = read_shop(__doc__)
    items = pd.read_parquet(edges.with_name("items.parquet"))[["item_id", "title"]]
    shop = {"events": events, "edges": pd.read_parquet(edges), "items": items}
    shop["candidates"] = items[["item_id"]]
    with tempfile.TemporaryDirectory() as temporary:
        changed = changed_nights(shop, Path(temporary, "changed"), first + 120 * DAY)
        fill_in("results.md", "changed nights", changed)
        fill_in("results.md", "ordinary nights", ordinary_nights(shop, Path(temporary, "year")))


if __name__ == "__main__":
    main()
