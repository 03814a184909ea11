"""Every setting, with its default, its range and a line of documentation."""

import contextlib
import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from urnlda.contracts import MAX_THEMES, MAX_TOKENS_PER_BLOCK, MAX_TOKENS_PER_USER, MAX_TOPICS
from urnlda.errors import SettingsError

MIN_WARM_SWEEPS = 8
# What an unset setting stands for, where the job has no reason to choose another value.
USUAL_TOPICS, USUAL_STRENGTH = 50, 1.0
USUAL_ALPHA_SUM, USUAL_BETA, USUAL_MIN_COUNT = 5.0, 0.01, 0.05
USUAL_SWEEPS, USUAL_WARM_BLEND, USUAL_CHECKPOINT_EVERY = 400, 0.8, 40
_WORDS_OF_DISLIKE = re.compile(r"dislike[ds]?|thumbs?[\W_]?down|down[\W_]?vote|not[\W_]?interested")
_MOST_LEARNT_EDGES = 20_000_000
_LARGE_LOG = 5_000_000  # tokens, past which more neighbours cost more than they gain


class _Off(str):
    def __bool__(self) -> bool:
        return False


OFF = _Off("none")
"""The value `none`, by which a user does without something on purpose. Like None, it is false."""


def or_off(value: Any) -> Any:
    """Return OFF for the text `none`, and any other value as it is."""
    return OFF if isinstance(value, str) and value.lower() == OFF else value


def _moment(value: object) -> datetime:
    try:
        return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        raise ValueError("write a date or time like 2024-03-31 or 2024-03-31T18:00+02:00") from None


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _type_weight(weight: float) -> float:
    if weight <= 0 and weight != -1:
        raise ValueError("it should be greater than 0, or -1 for a dislike")
    return weight


def _auto_or_between(least: int, most: int) -> BeforeValidator:
    def check(value: object) -> object:
        if str(value).strip().casefold() == "auto":
            return "auto"
        with contextlib.suppress(ValidationError):
            return TypeAdapter(Annotated[Whole, Field(ge=least, le=most)]).validate_python(value)
        raise ValueError(f"it should be auto, or a whole number from {least} to {most:,}")

    return BeforeValidator(check)


Moment = Annotated[datetime, BeforeValidator(_moment)]
Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Location = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
OneOrMore = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
TextOrOff = Annotated[str, AfterValidator(or_off)]
LocationOrOff = Annotated[Location, AfterValidator(or_off)]


def type_name(text: object) -> str:
    return str(text).strip().casefold()


def _names(value: object) -> object:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class EventSettings(_Section):
    """How rows of the log become tokens."""

    user_col: str = "user_id"
    """The column of user ids."""
    item_col: str = "item_id"
    """The column of item ids."""
    time_col: TextOrOff | None = None
    """The column of times, or `none`. Unset, `timestamp` is used if it is there."""
    weight_col: TextOrOff | None = None
    """The column of weights, or `none` to weigh each row 1. Unset, `weight` if it is there."""
    rating_col: TextOrOff | None = None
    """The column of ratings, or `none`. Unset, `rating` if it is there and has no other use."""
    liked_from: Real | None = None
    """A lower rating is a dislike. Unset, the middle of the scale that the first run finds."""
    value_col: str | None = None
    """The column of each row's revenue, for `value_share`. It is never trained on."""
    title_col: TextOrOff | None = None
    """The column of item titles, or `none`. Unset, `title` is used if it is there."""
    event_col: TextOrOff | None = None
    """The column of event types, or `none`. Unset, it is found by a usual name, like `event`."""
    types: dict[str, Annotated[Real, Field(le=1000), AfterValidator(_type_weight)]] = {}
    """As `events.types.purchase=4`: the types to keep, and their tokens. -1 makes a dislike."""
    partition_col: str | None = None
    """A partition column of dates, by which the window skips whole partitions unread."""
    since: Moment | None = None
    """The window's start, which is included."""
    until: Moment | None = None
    """The window's end, which is left out."""
    timezone: str = "UTC"
    """The zone of times that carry no offset, in the events and in the window."""
    date_order: Annotated[
        Literal["day-first", "month-first", "none"] | None, AfterValidator(or_off)
    ] = None
    """How to read a date like 01/02/2024, where no other date in the column settles it."""
    exclude_items: LocationOrOff | None = None
    """A table of item ids to leave out, such as postage."""
    exclude_users: LocationOrOff | None = None
    """A table of user ids to leave out, such as the guests' id, staff and bots."""
    order_col: TextOrOff | None = None
    """Rows with one value here share the user, time and event type that any of them gives."""
    item_separator: TextOrOff | None = Field(default=None, max_length=8)
    """What stands between the ids, where an item's cell holds a whole basket."""
    time_format: TextOrOff | None = None
    """A `strptime` format, for times in a spelling that is not read without one."""
    returns: Literal["cancel", "ignore"] = "cancel"
    """Whether a negative weight cancels an order, or its row is dropped."""
    repeats: Literal["binary", "log", "count"] = "binary"
    """Tokens for a user and item of net weight x: 1, or 1 + floor(log2 x), or x rounded."""
    half_life_days: Real | None = Field(default=None, gt=0)
    """Tokens halve with this much age, counted from the window's end or the newest event."""
    max_tokens_per_user: Whole = Field(default=5000, ge=1, le=MAX_TOKENS_PER_USER)
    """A user with more is thinned evenly to this many, so that a bot cannot own a topic."""
    min_users_per_item: Whole | None = Field(default=None, ge=1)
    """Items with fewer users are dropped. Unset: 2, but not for `--items` or `--candidates`."""
    trust_ids: bool = False
    """Accept ids that look like placeholders, rounded numbers, or two spellings of one number."""

    @field_validator("time_format")
    @classmethod
    def _reads_a_date(cls, spelling: str | None) -> str | None:
        if not spelling:
            return spelling
        if "%Z" in spelling:  # What strptime makes of it depends on the machine's own zone.
            raise ValueError("write a zone's letters as they stand, and give events.timezone")
        moment = datetime(2024, 3, 14, tzinfo=UTC)
        with contextlib.suppress(ValueError, re.error):
            if datetime.strptime(moment.strftime(spelling), spelling).date() == moment.date():
                return spelling
        raise ValueError("write a strptime format with a whole date, like %d/%b/%Y:%H:%M:%S %z")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("name a zone like UTC or Europe/London") from None
        return name

    @model_validator(mode="after")
    def _window_has_room(self) -> Self:
        if self.since and self.until and self.instant(self.since) >= self.instant(self.until):
            raise ValueError(f"since ({self.since}) must be before until ({self.until})")
        return self

    @model_validator(mode="after")
    def _types_are_usable(self) -> Self:
        if self.event_col and not self.types:
            raise ValueError(
                "--event-col needs the types to keep, as in --set events.types.purchase=1"
            )
        if self.event_col == OFF and self.types:
            raise ValueError("events.types need a column, and --event-col is none")
        if self.types and max(self.types.values()) < 0:
            raise ValueError(
                "events.types has only dislikes. Add the types to keep, as in events.types.play=1"
            )
        if len(self.type_weights) < len(self.types):
            raise ValueError("two of events.types differ only in letter case or spaces")
        return self

    @property
    def type_weights(self) -> dict[str, float]:
        """The weights of the event types, by each type's name as `type_name` gives it."""
        return {type_name(name): weight for name, weight in self.types.items()}

    def weights_of_types(self, names: Iterable[str]) -> list[float]:
        """Return each type's weight. An unlisted one has none, unless it is named a dislike."""
        known = self.type_weights
        return [known.get(n, -1.0 if _WORDS_OF_DISLIKE.fullmatch(n) else 0.0) for n in names]

    def instant(self, moment: datetime) -> datetime:
        """Return `moment` in UTC."""
        zoned = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.timezone))
        return zoned.astimezone(UTC)


class ItemSettings(_Section):
    """The columns of the items table."""

    item_col: str | None = None
    """The column of item ids. Unset: `item_id`, or else the name that the events use."""
    title_col: TextOrOff | None = None
    """The column of titles, or `none`. Unset: `title`, the events' name for it, or `name`."""
    level_col: str | None = None
    """A column of `--items` to train on in the item's place, such as a variant's parent."""
    columns: Annotated[list[str] | None, BeforeValidator(_names)] = None
    """For a catalogue with no header: its columns, as in `item_id,category,title`."""


class CsvSettings(_Section):
    """How text files are read."""

    columns_setting: ClassVar[str] = "csv.columns"  # which messages name as the source of `columns`

    encoding: str = "UTF-8"
    """The files' encoding, such as `windows-1252` or `UTF-16`."""
    delimiter: str | None = Field(default=None, min_length=1, max_length=8)
    """Unset, it is whichever of comma, semicolon, tab, bar and `::` splits the header."""
    columns: Annotated[list[str] | None, BeforeValidator(_names)] = None
    """For a file with no header: its columns, as in `user_id,item_id,weight`."""
    quote: Literal["double", "none"] = "double"
    """With `none`, quotes are plain characters, and every line is a row."""
    escape: Literal["quote", "backslash"] = "quote"
    """What stands before a quote inside quotes. Spark's own CSV writer uses a backslash.
    That also escapes a delimiter or a line break outside quotes."""
    trust_quotes: bool = False
    """Accept a quoted field with a line in it that looks like a whole row, and count those."""
    trust_encoding: bool = False
    """Accept U+FFFD, which is what wrongly decoded bytes become, anywhere but in an id."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark. Needed only where a number like 1,234 can be read both ways."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("name one like UTF-8 or windows-1252") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _splits_fields(cls, text: str | None) -> str | None:
        if text and set(text) & set('"\r\n'):
            raise ValueError("it may not hold a quote or a line break")
        return "\t" if text == "\\t" else text


class GraphUse(NamedTuple):
    """How the chosen sampler uses the graph."""

    smoothing: str
    strength: float  # 0 if it does not
    setting: str  # the one that holds `strength`


class GraphSettings(_Section):
    """How similar items share evidence."""

    src_col: str = "src"
    """The column of the item that takes evidence from its neighbour."""
    dst_col: str = "dst"
    """The column of that neighbour."""
    weight_col: TextOrOff | None = None
    """The column of similarities. Unset, `weight` is used if it is there, else all are equal."""
    strength: Real | None = Field(default=None, ge=0, le=100)
    """μ: an item with N tokens borrows μ·√N from its neighbours. Unset, a trial chooses it."""
    smoothing: Literal["adaptive", "fixed"] = "adaptive"
    """For `urn`: borrow by `strength`, or by `share` as in the Graph Sampler's Eq. 17."""
    share: Real = Field(default=0.1, ge=0, le=0.99)
    """λ: the neighbours' share of an item's counts, for fixed smoothing and `graph-mh`."""
    sampled_neighbours: Whole = Field(default=5, ge=0, le=1000)
    """For `graph-mh`: neighbours drawn for each token. 0 uses them all."""
    acceptance: Literal["smoothed", "literal"] = "smoothed"
    """For `graph-mh`: test against the smoothed counts, or against plain LDA's."""

    def at(self, strength: float) -> Self:
        return self.model_copy(update={"strength": strength})

    def use_by(self, sampler: str) -> GraphUse:
        if sampler == "graph-mh" or (sampler == "urn" and self.smoothing == "fixed"):
            return GraphUse("fixed", self.share, "graph.share")
        strength = USUAL_STRENGTH if self.strength is None else self.strength
        return GraphUse("adaptive", strength if sampler == "urn" else 0.0, "graph.strength")


class ModelSettings(_Section):
    """The model and its priors."""

    topics: Annotated[int | Literal["auto"], _auto_or_between(1, MAX_TOPICS)] = "auto"
    """From 1 to 20,000. With `auto`, the job chooses. Unset with another sampler than urn, 50."""
    alpha_sum: Real | None = Field(default=None, ge=1e-3, le=1e5)
    """The sum of α over topics. Lower gives each user fewer topics. Unset: 5, or `auto` chooses."""
    beta: Real | None = Field(default=None, ge=1e-7, le=100)
    """β, each item's prior count in a topic. Unset: 0.01, 0.003 with `auto`, less on a thin log."""
    learn_alpha: bool = False
    """Learn an α for each topic while training, starting from `alpha_sum`."""
    learn_beta: bool = False
    """Learn β while training, starting from `beta`."""
    min_count: Real | None = Field(default=None, ge=0, le=1000)
    """An item is listed in its best topic, and where its count reaches this. Unset, up to 0.05."""

    @property
    def count(self) -> int:
        """The number of topics, for a fit that cannot wait for `auto` to choose it."""
        return USUAL_TOPICS if self.topics == "auto" else self.topics


class TrainingSettings(_Section):
    """The sweeps."""

    sampler: Literal["urn", "ppu", "dirichlet", "graph-mh", "collapsed"] = "urn"
    """The algorithm: urn, or for comparison ppu, dirichlet, graph-mh or collapsed."""
    shards: Whole = Field(default=4, ge=1, le=20_000)
    """For `graph-mh`: groups of users that see each other's changes only between sweeps."""
    sweeps: Whole | None = Field(default=None, ge=1, le=1_000_000)
    """Passes over the tokens. The model is the mean of the later half. Unset, the job decides."""
    seed: Whole = Field(default=0, ge=0, lt=2**63)
    """The same seed gives the same tables."""
    engine: Literal["spark", "local"] = "spark" if find_spec("pyspark") else "local"
    """`local` needs no JVM, for data that fits one machine. Without pyspark, it is the default."""
    exchange: Literal["auto", "broadcast", "partial"] = "auto"
    """On Spark: broadcast the model, or send each block its own rows. `auto` goes by size."""
    blocks: Whole | None = Field(default=None, ge=1, le=20_000)
    """Blocks of users, each one task. Unset, it follows the cores, the tokens and the items."""
    threads: Whole | None = Field(default=None, ge=1, le=1024)
    """Threads in the driver. Unset, one for each of its cores."""
    memory_gib: Real | None = Field(default=None, gt=0)
    """What the driver's machine has to give. Unset, it is that machine's or container's memory."""
    scratch: Location | None = None
    """For Spark Connect: a folder that client and server reach. Unset, it is `--output`."""
    checkpoint_every: Whole | None = Field(default=None, ge=1, le=100)
    """Sweeps between checkpoints, from which a rerun goes on.

    Unset, 40, and down to 10 on a log of over 25M tokens. On Spark, 50 at most.
    """
    warm_sweeps: Whole | None = Field(default=None, ge=MIN_WARM_SWEEPS, le=1_000_000)
    """Sweeps after a warm start. Unset, a fifth of `sweeps`, or 16 to 80 if that is unset too."""
    sample_tokens: Whole = Field(default=2_000_000, ge=1, le=MAX_TOKENS_PER_BLOCK)
    """The start, `auto` and the ranking learn on a sample of users with about this many tokens.

    A cold start of over 200 topics takes up to ten times as many.
    """
    warm_blend: Real | None = Field(default=None, ge=0, le=0.99)
    """The last model's share after a warm start. Unset: 0.8, or more on an unchanged log."""

    @property
    def is_dense(self) -> bool:
        return self.sampler in ("dirichlet", "collapsed")

    @property
    def sweeps_when_cold(self) -> int:
        return self.sweeps or USUAL_SWEEPS

    @property
    def sweeps_when_warm(self) -> int:
        return self.warm_sweeps or max(MIN_WARM_SWEEPS, self.sweeps_when_cold // 5)

    @property
    def least_warm_blend(self) -> float:
        return USUAL_WARM_BLEND if self.warm_blend is None else self.warm_blend

    @property
    def can_be_partial(self) -> bool:
        return self.engine == "spark" and self.sampler in ("urn", "ppu", "dirichlet")

    @model_validator(mode="after")
    def _exchange_is_possible(self) -> Self:
        if self.exchange == "partial" and not self.can_be_partial:
            raise ValueError("partial views need the spark engine, and urn, ppu or dirichlet")
        return self


class TopicSettings(_Section):
    """How topics are named, curated and published."""

    name_cols: OneOrMore = []
    """The columns of `--items` that names are made from. Unset, the titles and categories."""
    curation: LocationOrOff | None = None
    """A TOML file that renames, merges, hides and seeds topics."""
    per_profile: Whole = Field(default=10, ge=1, le=MAX_TOPICS)
    """The leading topics that a user's profile holds."""
    recent_half_life_days: Real = Field(default=30.0, gt=0)
    """In `recent_weight`, an item counts half as much for so many days since its last event."""
    themes: Annotated[int | Literal["auto"], _auto_or_between(0, MAX_THEMES)] = "auto"
    """How many groups the topics are sorted into, up to 100. `auto` makes about a dozen."""


class LineageSettings(_Section):
    """How topics keep their ids from run to run."""

    min_similarity: Real = Field(default=0.5, gt=0, le=1)
    """Two runs' topics are linked if the cosine of their 100 top items reaches this."""


class GateSettings(_Section):
    """When a run is refused. A check compares it with the previous run, and the last few."""

    enabled: bool = True
    """Whether a failed check stops the run from being published."""
    held_out: Real = Field(default=0.01, ge=0, le=0.5)
    """The share of pairs that is never trained on, to score the model. Keep it the same."""
    min_rows_share: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the previous run's kept rows."""
    min_users_share: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the previous run's users."""
    min_items_share: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the previous run's items."""
    min_tokens_share: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the previous run's tokens."""
    min_topics_kept: Real = Field(default=0.5, ge=0, le=1)
    """After a warm start with unchanged settings, the least share of topics that keep their id."""
    min_known_share: Real = Field(default=0.05, ge=0, le=1)
    """For `score`: the least share of the pairs whose item the model knows."""
    max_event_age_days: Real = Field(default=5.0, gt=0)
    """The most days from the newest event to the window's end."""
    max_dropped_rise: Real = Field(default=0.15, ge=0, le=1)
    """The most by which the share of dropped rows may rise: 0.15 allows 5% to become 20%."""
    max_gain_loss: Real = Field(default=0.3, ge=0)
    """The most that may be lost of the held-out gain over popularity, unless chance explains it."""
    min_events_kept: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the events of the previous run's last days that are still the same."""
    min_users_kept: Real = Field(default=0.75, ge=0, le=1)
    """The least share of the users that both runs have, on the days that both cover."""
    min_profiles_kept: Real = Field(default=0.75, ge=0, le=1)
    """The least share of those users whose profile is about what it was."""
    min_titles_kept: Real = Field(default=0.75, ge=0, le=1)
    """The least share of the items whose title, or whose text for names, is about what it was."""
    min_recent_variety: Real = Field(default=0.15, ge=0, le=1)
    """The fewest different items in the newest events, as a share of those in as many before."""
    min_returning_share: Real = Field(default=0.15, ge=0, le=1)
    """The fewest returning users on the newest days, as a share of those on the days before."""
    min_graph_share: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the previous graph's coverage, and of its fit to the events."""
    min_candidates_share: Real = Field(default=0.5, ge=0, le=1)
    """The least share of the previous run's number of candidates."""


class RecommendSettings(_Section):
    """The `recommendations` and `similar_items` tables."""

    count: Whole = Field(default=20, ge=0, le=1000)
    """Items for each user. 0 turns the table off."""
    candidates: LocationOrOff | None = None
    """A table of the only item ids that may be recommended, such as what is in stock."""
    rules: LocationOrOff | None = None
    """A TOML file of what is never offered, never a reason, or capped. The model keeps them."""
    rows: Whole = Field(default=0, ge=0, le=50)
    """Rows of a home page for each user, in `recommendation_rows`. 0 turns that table off."""
    row_items: Whole = Field(default=8, ge=1, le=100)
    """Items in each of those rows."""
    novelty: Real = Field(default=0.0, ge=0, le=2)
    """Higher offers fewer best sellers, for less recall. Try 0.3, and compare with `backtest`."""
    allow_repeats: bool = False
    """Also recommend the items that a user already has, where they are due again."""
    graph_weight: Real | None = Field(default=None, ge=0, le=100)
    """Give it for a fixed mix, with no learning, in which topics weigh 1. It is 0.3 there."""
    cooccurrence_weight: Real | None = Field(default=None, ge=0, le=100)
    """Likewise, for the items that other users have along with this user's. It is 0.5 there."""
    neighbours: Whole = Field(default=50, ge=0, le=1000)
    """Neighbours of each kind for an item. With 0, `similar_items` goes by topics alone."""
    similar: Whole = Field(default=20, ge=0, le=1000)
    """Rows of `similar_items` for each item. 0 turns that table off."""
    max_tokens: Whole = Field(default=20_000_000, ge=1, le=MAX_TOKENS_PER_BLOCK)
    """Co-occurrence is counted on a sample of users with about this many tokens."""

    @property
    def is_fixed(self) -> bool:
        return self.graph_weight is not None or self.cooccurrence_weight is not None

    @property
    def is_learnt(self) -> bool:
        """Whether a run tries to learn its ranking."""
        return self.count > 0 and not self.is_fixed

    @property
    def weights(self) -> tuple[float, float]:
        """The weights of the graph and of co-occurrence, in the fixed mix."""
        graph, shared = self.graph_weight, self.cooccurrence_weight
        return 0.3 if graph is None else float(graph), 0.5 if shared is None else float(shared)

    def cooccurrence_count(self, items: int, tokens: int, *, is_learnt: bool) -> int:
        """Return how many neighbours by shared users each item keeps."""
        most = _MOST_LEARNT_EDGES // items if is_learnt else 0
        times = 4 if tokens < _LARGE_LOG else 2
        return min(max(most, self.neighbours), times * self.neighbours)


class AudienceSettings(_Section):
    """The `audience` job, and `backtest --targets`."""

    size: Whole = Field(default=1000, ge=1, le=100_000_000)
    """Users in each audience."""
    id_col: str = "audience_id"
    """The column of `--targets` that says which audience an item is in, such as `brand`."""
    keep_buyers: bool = False
    """Also choose the users who already have one of the audience's items."""


class OutputSettings(_Section):
    """What becomes of published runs."""

    table: TextOrOff | None = None
    """A schema, as CATALOG.SCHEMA or SCHEMA, that also gets each table, partitioned by run_id."""
    keep_runs: Whole = Field(default=0, ge=0)
    """Give it to delete all but this many of the newest runs. 0 keeps them all."""
    keep_failures_days: Real = Field(default=14.0, gt=0)
    """Refused runs and failures' status files are removed after this long."""
    keep_staging_hours: Real = Field(default=72.0, gt=0)
    """An attempt that has written nothing for this long is dead, and its folder is removed."""

    @field_validator("table")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[\w-]+(\.[\w-]+){0,3}", name):
            raise ValueError("write CATALOG.SCHEMA, in letters, digits, _ and -")
        return name


class BuildSettings(_Section):
    """The `build-graph` job."""

    neighbours: Whole = Field(default=20, ge=1, le=1000)
    """Edges from each item."""
    recall: Real = Field(default=0.95, gt=0, le=1)
    """For embeddings: the share of true neighbours to find, as measured on a sample."""
    max_tokens: Whole = Field(default=30_000_000, ge=1)
    """For events: a larger log is cut to about this by sampling users."""


class EvaluateSettings(_Section):
    """The `evaluate` job."""

    held_out: Real = Field(default=0.2, ge=0.001, le=0.9)
    """Without `--held-out`: the share of pairs to hold out of `--events`."""
    alpha: Real | None = Field(default=None, gt=0)
    """Each topic's α for folding users in. Unset, it is the model's."""


class TuneSettings(_Section):
    """The `tune` job."""

    objective: Literal["readable", "fit"] = "readable"
    """`fit` chases perplexity alone. `readable` keeps NPMI and diversity within 10% of untuned."""
    trials: Whole = Field(default=36, ge=6)
    """The most models to train."""
    minutes: Real = Field(default=30, gt=0)
    """No trial starts after this long. A search that is cut short depends on the machine."""
    sweeps: Whole = Field(default=200, ge=1, le=50_000)
    """Sweeps of a trial. Four of the last trials run five times as many."""
    held_out: Real = Field(default=0.1, ge=0.001, le=0.9)
    """The share of pairs in the validation split."""
    max_tokens: Whole = Field(default=2_000_000, ge=1)
    """A larger log is cut to about this by sampling users."""


class Settings(_Section):
    """All settings. A TOML file has one table for each field here."""

    events: EventSettings = EventSettings()
    items: ItemSettings = ItemSettings()
    csv: CsvSettings = CsvSettings()
    graph: GraphSettings = GraphSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    topics: TopicSettings = TopicSettings()
    lineage: LineageSettings = LineageSettings()
    gate: GateSettings = GateSettings()
    recommend: RecommendSettings = RecommendSettings()
    audience: AudienceSettings = AudienceSettings()
    output: OutputSettings = OutputSettings()
    build: BuildSettings = BuildSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    tune: TuneSettings = TuneSettings()

    @property
    def graph_use(self) -> GraphUse:
        return self.graph.use_by(self.training.sampler)

    @model_validator(mode="before")
    @classmethod
    def _other_samplers_have_a_number(cls, given: Any) -> Any:
        training = dict(given.get("training", {})) if isinstance(given, dict) else {}
        if training.get("sampler", "urn") != "urn":
            return given | {"model": {"topics": USUAL_TOPICS} | dict(given.get("model", {}))}
        return given

    @model_validator(mode="after")
    def _auto_has_its_sampler(self) -> Self:
        if self.model.topics == "auto" and self.training.sampler != "urn":
            raise SettingsError("--topics auto needs --sampler urn. Or give a number of topics.")
        return self

    def shaping(self) -> dict[str, Any]:
        """Return the settings that can change a table, as JSON values.

        Tables go by their content.
        """
        passed_over: dict[str, Any] = {
            "events": {"exclude_items", "exclude_users", "partition_col"},
            "training": {
                "engine",
                "exchange",
                "blocks",
                "threads",
                "memory_gib",
                "scratch",
                "checkpoint_every",
            },
            "gate": set(GateSettings.model_fields) - {"held_out"},
            "topics": {"curation"},
            "recommend": {"candidates", "rules"},
            **dict.fromkeys(["audience", "output", "build", "evaluate", "tune"], True),
        }
        return self.model_dump(mode="json", exclude=passed_over)


SettingsLike = Settings | Mapping[str, Any] | str | Path | None


def fields() -> Iterator[tuple[str, FieldInfo]]:
    """Return each setting, by its dotted name."""
    for section, value in Settings():
        for key, field in type(value).model_fields.items():
            yield f"{section}.{key}", field


def resolve(*layers: SettingsLike) -> Settings:
    """Merge settings, nested or dotted mappings and TOML files. A later layer wins."""
    known = dict(fields())
    merged: dict[str, dict[str, Any]] = {}
    for layer in layers:
        for name, value in _flatten(_as_mapping(layer)):
            if name.startswith("events.types."):
                types = merged.setdefault("events", {}).setdefault("types", {})
                types[name.removeprefix("events.types.")] = value
                continue
            if name == "events.types":
                raise SettingsError("Give each event type a weight, as in events.types.purchase=4.")
            if name not in known:
                raise SettingsError(f"There is no setting '{name}'. {_suggest(name, list(known))}")
            section, key = name.split(".")
            merged.setdefault(section, {})[key] = value
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][:2]))
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if name not in known:
            raise SettingsError(f"In the {name} settings, {cause}.") from None
        if name == "events.types":
            name = ".".join(map(str, first["loc"][:3]))
        raise SettingsError(f"{name} cannot be {first['input']!r}: {cause}.") from None


def _as_mapping(layer: SettingsLike) -> Mapping[str, Any]:
    if isinstance(layer, Settings):
        return layer.model_dump(exclude_unset=True)
    if not isinstance(layer, str | Path):
        return layer or {}
    try:
        return tomllib.loads(Path(layer).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot read the settings in {layer}: {error}. Give --config a TOML file in UTF-8."
        ) from None


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _suggest(name: str, known: list[str]) -> str:
    name = name.lower().replace("-", "_")
    same_key = [each for each in known if each.split(".")[1] == name.split(".")[-1]]
    close = same_key or difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    choices = " or ".join(f"'{each}'" for each in close)
    return f"Did you mean {choices}?" if close else "docs/settings.md lists them all."
