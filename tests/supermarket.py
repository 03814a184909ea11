"""A small invented supermarket with a ban, a private aisle, opt-outs and a stock list."""

from pathlib import Path

import numpy as np
import pandas as pd

from helpers import planted
from urnlda.cli import main

TITLES = {
    "Fruit": "Ripe mango",
    "Tools": "Claw hammer",
    "Books": "Crime novel",
    "Games": "Jigsaw puzzle",
    "Health": "Herpes cream",
    "Spirits": "Plum brandy",
}
RULES = """
[[never]]
column = "aisle"
values = ["Spirits"]

[[private]]
column = "aisle"
values = ["Health"]
"""
PROTECTIONS = {
    "items": "items.csv",
    "rules": "rules.toml",
    "exclude-users": "opted-out.csv",
    "exclude-items": "fees.csv",
    "candidates": "stock.csv",
}
ITEMS = pd.DataFrame(
    [(f"{aisle}-{n}", f"{title} {n}", aisle) for aisle, title in TITLES.items() for n in range(20)],
    columns=["item_id", "title", "aisle"],
)
OPTED_OUT = [f"member{n}" for n in range(40)]


def stock_shelves(folder):
    """Write the tables to `folder`, and return the events."""
    log = planted(len(TITLES), 20, users=400, length=14)
    days = np.random.default_rng(0).integers(60, size=len(log.users))
    events = pd.DataFrame(
        {
            "user_id": [f"member{n}" for n in log.users],
            "item_id": ITEMS.item_id.to_numpy()[log.items],
            "timestamp": pd.Timestamp(2024, 5, 1) + pd.to_timedelta(days, "D"),
        }
    )
    tables = {
        "events": events,
        "items": ITEMS,
        "opted-out": pd.DataFrame({"user_id": OPTED_OUT}),
        "fees": pd.DataFrame({"item_id": ["Tools-19"]}),
        "stock": ITEMS[ITEMS.index % 5 < 4][["item_id"]],
        "targets": pd.DataFrame({"audience_id": ["a", "b"], "item_id": ["Fruit-3", "Spirits-3"]}),
    }
    for name, rows in tables.items():
        rows.to_csv(Path(folder, f"{name}.csv"), index=False)
    Path(folder, "rules.toml").write_text(RULES)
    return events


def job(name, *flags, **inputs):
    """Run a job in the current folder. An input that is None is left out."""
    usual = {
        "train": {**PROTECTIONS, "output": "out", "topics": 6, "sweeps": 60},
        "score": {"model": "out", "output": "scores", "candidates": "stock.csv"},
        "audience": {"model": "out", "output": "audiences", "targets": "targets.csv"},
    }[name]
    given = {"events": "events.csv", "exclude-users": "opted-out.csv", "engine": "local", **usual}
    given |= {flag.replace("_", "-"): value for flag, value in inputs.items()}
    return main([name, *(f"--{k}={v}" for k, v in given.items() if v is not None), *flags])
