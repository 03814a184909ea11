"""`manifest.json`: a record of a run. Steps return their parts of it, and none takes orders from it."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NotRequired, TypedDict

from urnlda.contracts import FORMAT_VERSION
from urnlda.settings import Settings


class RowsAccount(TypedDict):
    rows_read: int
    rows_kept: int
    rows_dropped: dict[str, int]


class ItemsAccount(RowsAccount):
    title_column: str | None


class EventsAccount(RowsAccount):
    pairs_dropped: dict[str, int]
    newest: str | None
    nine_in_ten_by: NotRequired[str | None]
    rows_past_newest: NotRequired[int]
    folders_skipped: NotRequired[int]
    title_column: NotRequired[str | None]
    users: NotRequired[int]
    capped_users: NotRequired[int]
    items: NotRequired[int]
    tokens: NotRequired[int]
    withheld_tokens: NotRequired[int]


class EdgesAccount(RowsAccount):
    rows_from_items_without_events: int
    item_coverage: float
    token_coverage: float


class Metrics(TypedDict, total=False):
    sweeps: int
    log_likelihood: float
    log_likelihood_by_sweep: dict[str, float]
    held_out: dict[str, float] | None
    alpha_sum: float
    beta: float
    items_from_graph: int
    topic_changes: dict[str, int]
    profiles: int
    fallback_profiles: int


class Check(TypedDict):
    name: str
    passed: bool
    finding: str
    setting: str


class Verdict(TypedDict):
    passed: bool
    checks: list[Check]


class Manifest(TypedDict, total=False):
    """docs/output.md says what each key holds."""

    format_version: int
    kind: str
    run_id: str
    model_run_id: str
    urnlda_version: str
    since: str | None
    until: str | None
    settings: dict[str, Any]
    input_fingerprint: str
    tables: list[str]
    catalog_tables: list[str]
    user_data: list[str]
    timings: dict[str, float]
    stages: dict[str, float]
    events: EventsAccount
    edges: EdgesAccount
    items: ItemsAccount
    warm_start: str | None
    previous_run_id: str | None
    warm_start_run_id: str | None
    resumed_from_sweep: int | None
    first_new_topic_id: int
    next_topic_id: int
    ended_topics: dict[str, str]
    metrics: Metrics
    gate: Verdict
    created: str
    order: str


_PUBLISHED = {
    **dict.fromkeys(("run_id", "kind", "input_fingerprint", "created", "order"), str),
    **dict.fromkeys(("settings", "events", "metrics"), dict),
    **dict.fromkeys(("tables", "catalog_tables", "user_data"), list),
    **dict.fromkeys(("since", "until"), str | None),
}
_TRAINED = {"next_topic_id": int, "gate": dict}
_COUNTED = {"rows_kept", "rows_dropped", "newest"}


def is_whole(document: Mapping[str, Any]) -> bool:
    """Whether it has all that later runs read of a published run's manifest."""
    kinds: dict[str, Any] = _PUBLISHED | (_TRAINED if document.get("kind") == "train" else {})
    has_all = all(isinstance(document.get(name, ...), kind) for name, kind in kinds.items())
    return has_all and document["events"].keys() >= _COUNTED


def blank_manifest(run_id: str, kind: str, settings: Settings) -> Manifest:
    events = settings.events
    since, until = (at and events.instant(at).isoformat() for at in (events.since, events.until))
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "run_id": run_id,
        "model_run_id": run_id,
        "urnlda_version": version("urnlda"),
        "since": since,
        "until": until,
        "settings": settings.model_dump(mode="json"),
        "tables": [],
        "catalog_tables": [],
    }
