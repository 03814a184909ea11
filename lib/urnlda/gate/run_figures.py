"""What the gate knows of a run, whether that is being made or was published earlier."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from urnlda.chance import is_beyond_chance
from urnlda.settings import Settings
from urnlda.stored.manifest import (
    Check,
    EdgesAccount,
    EventsAccount,
    Figures,
    HeldOutGain,
    ItemsAccount,
    Manifest,
    Request,
    settings_of,
    window_of,
)

RARE = "events.min_users_per_item"
DISLIKES = "events.liked_from"
_LEAST_SHARE_TO_START_FROM = 0.1
_LEAST_GAIN = 0.02  # nats


class ModelFigures(NamedTuple):
    """What training showed."""

    held_out: HeldOutGain | None = None
    topics: int = 1
    topic_changes: Mapping[str, int] = {}
    follows_previous: bool = False  # whether it was to start warm from its previous run


class RunFigures(NamedTuple):
    run_id: str
    settings: Settings
    inputs: Collection[str]  # as in a manifest
    curation: str | None  # its digest
    events: EventsAccount
    edges: EdgesAccount | None
    items: ItemsAccount | None
    measured: Figures
    window: tuple[str | None, str | None]
    model: ModelFigures = ModelFigures()
    # Only a published run has the rest.
    created: str = ""
    is_first: bool = False
    checks: Sequence[Check] = ()

    @classmethod
    def of_request(cls, run: Request, settings: Settings, measured: Figures) -> "RunFigures":
        """Gather what is known of a run before it is trained."""
        named = run["run_id"], settings, run["inputs"], run.get("curation")
        accounts = run["events"], run.get("edges"), run.get("items")
        return cls(*named, *accounts, measured, window_of(settings))

    @classmethod
    def of(cls, run: Manifest) -> "RunFigures":
        metrics = run["metrics"]
        return cls.of_request(run, settings_of(run), run.get("figures", {}))._replace(
            model=ModelFigures(
                metrics.get("held_out"), metrics.get("topics", 1), metrics["topic_changes"]
            ),
            created=run["created"],
            is_first=not run["previous_run_id"],
            checks=run["gate"]["checks"],
        )

    @property
    def newest(self) -> str | None:
        return self.events["newest"]

    @property
    def until(self) -> str | None:
        return self.window[1]

    @property
    def name_columns(self) -> list[str]:
        """The columns of `--name-col`, or else the categories that the job found by itself."""
        found = self.items.get("category_columns", []) if self.items else []
        return self.settings.topics.name_cols or found

    @property
    def rare_rows(self) -> int:
        return self.events["rows_dropped"].get("rare_item", 0)

    @property
    def is_noise(self) -> bool:
        """Whether the run found nothing in its log, so that there is nothing to lose of it."""
        score = self.model.held_out
        return score is not None and score["gain"] < max(score["standard_error"], _LEAST_GAIN)

    def has_failed(self, name: str) -> bool:
        return any(each["name"] == name and not each["passed"] for each in self.checks)

    def changed_setting(self, earlier: "RunFigures", names: Sequence[str]) -> str | None:
        """Say which of these settings differs between the two runs, if any does."""
        changed = (
            name
            for name in names
            if self._effect(name) != earlier._effect(name)
            and (name != RARE or self.rare_rows or earlier.rare_rows)
        )
        return next((f"{name} has changed" for name in changed), None)

    def _effect(self, name: str) -> object:
        value = functools.reduce(getattr, name.split("."), self.settings)
        if name == RARE:  # These lists vouch for rare items.
            return value, {"items", "candidates"} & {*self.inputs}
        if name == DISLIKES:  # The run may have found it, and event types make dislikes too.
            types = self.settings.events.type_weights
            return self.events.get("liked_from"), {each for each in types if types[each] < 0}
        if name == "events.exclude_users":  # Its path may have the night's date in it.
            return bool(value)
        return value or None if name in ("events.item_separator", "events.time_format") else value

    def why_not_a_start(self, events: EventsAccount) -> str | None:
        """Say why this run is no start for one with these events, or return None if it is one.

        A warm start keeps most of the last model, and so would carry a broken night on.
        """
        for name in ("users", "items"):
            before, now = self.events[name], events[name]
            if before < _LEAST_SHARE_TO_START_FROM * now:
                return f"has only {before:,} {name}, against this run's {now:,}"
        score = self.model.held_out
        has_gain = score and is_beyond_chance(score["gain"], score["standard_error"])
        if self.has_failed("held_out_gain") and not has_gain:
            return "was published past the gate, and predicts no better than popularity"
        return None
