"""`manifest.json`: the record of a run."""

import functools
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter
from typing_extensions import TypedDict  # pydantic cannot check typing's before Python 3.12.

from urnlda.contracts import MAX_TOPICS
from urnlda.errors import SettingsError
from urnlda.settings import Settings, fields, resolve
from urnlda.stored.upgrade import has_same_input

MAX_TOPIC_ID = 2**31 - 1 - MAX_TOPICS


class Estimate(TypedDict):
    value: float
    standard_error: float


class Variety(TypedDict):
    """How many different items a sample's newest events have, and as many events before them."""

    events: int
    items: int
    items_before: Annotated[int, Field(gt=0)]
    leading_item: str


class Returning(TypedDict):
    """How many of a sample's users on the newest days had come before, and how many were due."""

    days: int
    users: int
    expected: Annotated[int, Field(gt=0)]


class Figures(TypedDict, total=False):
    """What is measured of a run's input, for later runs to be compared with."""

    day_sums: dict[str, Annotated[str, Field(pattern=r"^-?[0-9]+( -?[0-9]+){31}$")]]
    recent_variety: Variety
    returning_users: Returning
    graph_fits: list[Estimate]
    candidates: int


class SkippedCheck(TypedDict):
    name: str
    reason: str


def _zoned(text: str) -> str:
    if text and not datetime.fromisoformat(text).tzinfo:
        raise ValueError("it has no zone")
    return text


Time = Annotated[str, AfterValidator(_zoned)]


class RowsAccount(TypedDict):
    rows_read: int
    rows_kept: int
    rows_dropped: dict[str, int]


class ItemsAccount(RowsAccount):
    title_column: NotRequired[str | None]
    category_columns: NotRequired[list[str]]
    keyword_columns: NotRequired[list[str]]
    items_with_level: NotRequired[int]
    name_sketch: NotRequired[Annotated[str, Field(pattern=r"^([0-9a-f]{24})*$")]]


class EventsAccount(RowsAccount):
    pairs_dropped: dict[str, int]
    newest: Time | None
    nine_in_ten_by: NotRequired[Time | None]
    rows_past_newest: NotRequired[int]
    folders_skipped: NotRequired[int]
    files_skipped: NotRequired[int]
    rows_skipped: NotRequired[int]
    title_column: NotRequired[str | None]
    users: NotRequired[int]
    capped_users: NotRequired[int]
    items: NotRequired[int]
    tokens: NotRequired[int]
    withheld_tokens: NotRequired[int]
    rows_without_value: NotRequired[int]
    rows_without_time: NotRequired[int]
    rows_filled_from_order: NotRequired[int]
    orders_in_conflict: NotRequired[int]
    liked_from: NotRequired[float]
    baskets_split: NotRequired[int]


class EdgesAccount(RowsAccount):
    rows_from_items_without_events: int
    made_from: list[str]  # the catalogue's columns, or none for --edges
    item_coverage: float
    token_coverage: float


class TargetsAccount(RowsAccount):
    items: int
    unknown_items: int
    banned_items: NotRequired[int]
    audiences_left_out: list[str]


class HeldOutGain(TypedDict):
    pairs: int
    gain: float
    standard_error: float


class Metrics(TypedDict, total=False):
    sweeps: int
    log_likelihood: float
    log_likelihood_by_sweep: dict[str, float]
    held_out: HeldOutGain | None
    alpha_sum: float
    graph_strength: float | None  # as a trial chose it
    beta: float
    items_from_graph: int
    topics: int
    topic_changes: dict[str, int]
    profiles: int
    fallback_profiles: int
    audiences: int
    audience_rows: int


class RankingAccount(TypedDict, total=False):
    method: str
    reason: str
    split: str
    held_out_days: int
    recall_at_20: dict[str, dict[str, float]]
    best_sellers: dict[str, dict[str, float | bool]]
    recent_rows: dict[str, float | bool]
    tested_in_run_id: str
    learnt_in_run_id: str


class Check(TypedDict):
    name: str
    passed: bool
    finding: str
    setting: str
    value: NotRequired[float | None]
    limit: NotRequired[str]
    cause: NotRequired[str]
    next_step: NotRequired[str]


class Verdict(TypedDict):
    passed: bool
    outcome: NotRequired[str]
    checks: list[Check]
    skipped: NotRequired[list[SkippedCheck]]


class Edit(TypedDict):
    """A topic or a theme that was hidden, unhidden or renamed since the previous run."""

    change: str
    kind: str
    id: int
    was: NotRequired[str | None]


class Request(TypedDict, total=False):
    """What a run is made from. A published run with the same id and request is the same run."""

    format_version: int
    kind: str
    run_id: str
    model_run_id: str
    urnlda_version: str
    since: Time | None
    until: Time | None
    settings: dict[str, dict[str, Any]]
    inputs: dict[str, bool]  # by flag, the optional inputs given, and whether each had entries
    inputs_waived: list[str]  # those of the model's run that this one did without
    input_fingerprint: str
    snapshots: dict[str, str]  # the version that was read of each Delta or Iceberg table
    events: EventsAccount
    edges: EdgesAccount
    items: ItemsAccount
    targets: TargetsAccount
    warm_start: str | None
    curation: str | None


class Outcome(TypedDict, total=False):
    """What building a run gave, of which each step returns its part."""

    tables: list[str]
    previous_run_id: str | None
    warm_start_run_id: str | None
    guided_by_run_id: str | None
    resumed_from_sweep: int | None
    first_new_topic_id: int
    next_topic_id: Annotated[int, Field(ge=0, le=MAX_TOPIC_ID)]
    first_new_theme_id: int
    next_theme_id: Annotated[int, Field(ge=0, le=MAX_TOPIC_ID)]
    ended_topics: dict[str, str]
    ended_topic_names: dict[str, str]
    previous_shares: dict[str, float]
    edits: list[Edit]
    trend_period: str
    trend_tokens: dict[str, float]
    trend_ends_early: bool
    flag_reasons: dict[str, str]
    ranking: RankingAccount
    metrics: Metrics
    figures: Figures
    gate: Verdict
    warnings: list[str]


class Manifest(Request, Outcome, total=False):
    """The content of `manifest.json`. docs/output.md says what each key holds."""

    perhaps_unset: list[str]  # of an old run: the settings that may just have been defaults
    catalog_tables: list[str]
    user_data: list[str]
    timings: dict[str, float]
    stages: dict[str, float]
    created: Annotated[Time, Field(min_length=1)]
    order: Time


_PUBLISHED = {
    *("run_id", "model_run_id", "input_fingerprint", "created", "order", "since", "until"),
    *("settings", "events", "metrics", "tables", "catalog_tables", "user_data", "inputs"),
}
_TRAINED = {"next_topic_id", "ended_topics", "gate", "previous_run_id", "warm_start_run_id"}
_TRAINED_EVENTS = {"users", "items", "tokens"}
_TRAINED_METRICS = {
    "topic_changes",
    "items_from_graph",
    "log_likelihood",
    "log_likelihood_by_sweep",
}


@functools.cache
def _checker() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def is_whole(document: Mapping[str, Any]) -> bool:
    """Tell whether a manifest has all that is ever read of a published one, in the right shapes."""
    if not document.keys() >= _PUBLISHED:
        return False
    try:
        settings_of(_checker().validate_python(document, strict=True))
    except (ValueError, SettingsError):
        return False
    return document.get("kind") in ("score", "audience") or (
        document.get("kind") == "train"
        and document.keys() >= _TRAINED
        and document["events"].keys() >= _TRAINED_EVENTS
        and document["metrics"].keys() >= _TRAINED_METRICS
    )


def settings_of(manifest: Request) -> Settings:
    """Return a manifest's settings, less those that only another version of urnlda has."""
    known, sections = dict(fields()), manifest["settings"]
    own = {
        section: {key: value for key, value in values.items() if f"{section}.{key}" in known}
        for section, values in sections.items()
    }
    return resolve(own)


def window_of(settings: Settings) -> tuple[str | None, str | None]:
    """Return the window's start and end as a manifest spells them."""
    events = settings.events
    since, until = (
        events.instant(at).isoformat() if at else None for at in (events.since, events.until)
    )
    return since, until


def difference(finished: Manifest, wanted: Request) -> str | None:
    """Say what keeps a published run from being the wanted one, or return None if nothing does."""

    def asked(manifest: Request) -> object:
        settings = settings_of(manifest)
        shaping = settings.shaping()
        for section, key in (name.split(".") for name in finished.get("perhaps_unset", ())):
            if shaping[section][key] == Settings().shaping()[section][key]:
                shaping[section][key] = finished["settings"][section][key]
        if manifest.get("kind") == "audience":  # The targets go by their content.
            shaping["audience"] = settings.audience.model_dump(exclude={"id_col"})
        return shaping, manifest.get("warm_start")

    if asked(finished) != asked(wanted):
        return "other settings"
    if finished.get("curation") != wanted.get("curation"):
        return "another curation"
    return None if has_same_input(finished, wanted) else "other input"
