"""The part of a model that is small: a few numbers for each topic."""

from collections import defaultdict
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from urnlda.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays, largest
from urnlda.model.item_blocks import merged_rows
from urnlda.model.item_rules import StoredRules
from urnlda.settings import EventSettings, RecommendSettings
from urnlda.stored.documents import MODEL, ReadBytes, damaged, read_document
from urnlda.stored.model_settings import StoredEventSettings, StoredRecommendSettings
from urnlda.stored.ranker import FACTS, Ranker, RankingTest

TopicId = Annotated[int, Field(ge=0, lt=2**31)]


class TopicNumbers(BaseModel):
    """A few numbers for each topic.

    The lists are by a topic's position, and ids rise with position.
    """

    beta: float
    topic_ids: list[TopicId] = Field(min_length=1)
    alpha: list[float]
    scale: list[float]
    floor: list[float]
    share: list[float]

    @model_validator(mode="after")
    def _one_value_per_topic(self) -> Self:
        lists = (self.topic_ids, self.alpha, self.scale, self.floor, self.share)
        if len({len(values) for values in lists}) > 1:
            raise ValueError("its lists differ in length")
        return self

    @cached_property
    def arrays(self) -> TopicArrays:
        columns = (np.array(values) for values in (self.alpha, self.scale, self.floor))
        return TopicArrays._make((*columns, self.beta))

    def position_of(self, topic_id: int | None) -> int:
        """Return the position of a topic, or -1 if there is no such topic."""
        return next((at for at, each in enumerate(self.topic_ids) if each == topic_id), -1)


class SeededTopic(BaseModel):
    """A topic that a curation file started, by which a later run knows it again."""

    topic_id: TopicId
    name: str
    seeds: list[str]


class Theme(BaseModel):
    """A named group of topics."""

    theme_id: TopicId
    name: str
    topic_ids: list[TopicId] = Field(min_length=1)
    is_named: bool = False
    """Whether the curation file gave the name."""
    placed: list[TopicId] = []
    """The topics that the curation file put in it."""


class EndedTopic(BaseModel):
    """A topic of an earlier run, to which an old link may still lead."""

    topic_id: TopicId
    name: str
    successor: TopicId | None
    """The topic that it was merged into, and which is still published."""


class TopicSet(TopicNumbers):
    """A run's published topics."""

    names: list[str] = []
    hidden: list[TopicId] = []
    hidden_with: dict[int, int] = {}
    """For each topic that is hidden only since it split from another, the id of that other."""
    background: TopicId | None = None
    seeded: list[SeededTopic] = []
    parts: TopicNumbers | None = None
    """Where curation merged topics, these are the trained ones, which `_model/items` then lists."""
    merged_into: list[int] = []
    """For each of `parts`, the position of its published topic."""
    named: list[TopicId] = []
    """The topics whose name the curation file gave."""
    seeds: dict[int, list[str]] = {}
    """By topic id, the items that the curation file pulls toward that topic."""
    themes: list[Theme] = []
    next_theme_id: TopicId = 0
    ended: list[EndedTopic] = []
    """The topics that ended most lately, from the oldest."""
    topics_per_root_token: float | None = Field(default=None, gt=0)
    """The topics that `auto` first found, over the root of the tokens. It bounds their growth."""

    @model_validator(mode="after")
    def _topics_agree(self) -> Self:
        places = set(range(len(self.topic_ids)))
        if self.parts and (
            len(self.merged_into) != len(self.parts.topic_ids) or set(self.merged_into) != places
        ):
            raise ValueError("its parts do not make its topics")
        if len(self.names) not in (0, len(places)) or not self.is_shown.any():
            raise ValueError("its names or hidden topics do not fit its topics")
        if not {each for theme in self.themes for each in theme.topic_ids} <= {*self.topic_ids}:
            raise ValueError("its themes do not fit its topics")
        return self

    @property
    def trained(self) -> TopicNumbers:
        return self.parts or self

    @property
    def names_by_id(self) -> dict[int, str]:
        return dict(zip(self.topic_ids, self.names, strict=False))

    @cached_property
    def is_shown(self) -> BoolArray:
        return ~np.isin(self.topic_ids, self.hidden)

    @cached_property
    def parts_by_id(self) -> dict[int, list[int]]:
        """For each topic that curation merged others into, the ids of its trained parts."""
        found = defaultdict[int, list[int]](list)
        for part, position in zip(self.trained.topic_ids, self.merged_into, strict=False):
            found[self.topic_ids[position]].append(part)
        return {each: parts for each, parts in found.items() if parts != [each]}

    @cached_property
    def theme_of(self) -> Int32Array:
        """Each topic's theme, as a position in `themes`, or -1."""
        found = {each: at for at, theme in enumerate(self.themes) for each in theme.topic_ids}
        return np.array([found.get(each, -1) for each in self.topic_ids], np.int32)

    @cached_property
    def shown_theme_of(self) -> Int32Array:
        """As `theme_of`, with -1 for a hidden topic too, which counts in no user's themes."""
        return np.where(self.is_shown, self.theme_of, np.int32(-1))

    def theme_sums(self, values: np.ndarray, *, is_profile: bool = False) -> Float64Array:
        """Add up a value for each topic by theme. A profile leaves out the hidden topics."""
        theme = self.shown_theme_of if is_profile else self.theme_of
        return np.bincount(theme + 1, values, len(self.themes) + 1)[1:].astype(float)

    def leading_themes(self, weights: Float64Array) -> Int32Array:
        """Order the themes that a profile may have by falling weight, along the last axis."""
        shown = np.unique(self.shown_theme_of[self.shown_theme_of >= 0])
        return shown[np.argsort(-weights[..., shown], axis=-1, kind="stable")]

    def published_rows(self, stored: ItemRows) -> ItemRows:
        return merged_rows(stored, np.array(self.merged_into)) if self.parts else stored

    def fallback(self, count: int) -> dict[int, float]:
        """Return the profile of a user of whom nothing is known: the largest topics' shares."""
        return {self.topic_ids[k]: self.share[k] for k in self.leading(np.array(self.share), count)}

    def leading(self, weights: Float64Array, count: int) -> Int64Array:
        """Return the positions of the topics that a profile of up to `count` holds."""
        return largest(np.where(self.is_shown, weights, -1), min(count, self.is_shown.sum()))


class GraphTrial(BaseModel):
    """The strength that a trial chose for the graph."""

    strength: float = Field(ge=0)
    tried_on: str
    """A digest of the edges and of the log's rough size. While it holds, no trial is run."""


class Summary(TopicSet):
    """The content of `_model/model.json`."""

    run_id: str
    event_settings: StoredEventSettings
    recommend_settings: StoredRecommendSettings
    end: datetime | None
    """The moment that decay counts from."""
    items: PositiveInt
    """Rows of `_model/items`: the training items, then those known through the graph alone."""
    per_profile: PositiveInt = 10
    recent_half_life_days: PositiveFloat = 30.0
    ranker: Ranker | None = None
    item_level: str | None = None
    """The catalogue's column that was trained on in the item's place. `_model/levels` has it."""
    rules: StoredRules | None = None
    has_candidates: bool = False
    """Whether `_model/items` marks the run's candidates, in `is_candidate`."""
    has_similar: bool = True
    """Whether `_model/items` lists each item's similar ones."""
    ranking_test: RankingTest | None = None
    graph_trial: GraphTrial | None = None

    @model_validator(mode="after")
    def _settings_are_usable(self) -> Self:
        _ = self.events, self.recommend
        return self

    @cached_property
    def events(self) -> EventSettings:
        return EventSettings.model_validate(self.event_settings.model_dump())

    @cached_property
    def recommend(self) -> RecommendSettings:
        return RecommendSettings.model_validate(self.recommend_settings.model_dump())

    @cached_property
    def is_public(self) -> BoolArray:
        """Tell for each topic whether a list or a row may name it to a shopper."""
        return ~np.isin(self.topic_ids, self.rules.private_topics if self.rules else [])

    @property
    def item_columns(self) -> list[str]:
        """The columns that `_model/items` has in this model, and not in every one."""
        ruled = self.rules.columns if self.rules else ()
        return [*self.fact_columns, *ruled, *["is_candidate"] * self.has_candidates]

    @cached_property
    def is_interest(self) -> BoolArray:
        """Tell for each topic whether it is shown, and is not the background."""
        return self.is_shown & (np.array(self.topic_ids) != self.background)

    @property
    def fact_columns(self) -> list[str]:
        if self.ranker:
            return self.ranker.facts
        return list(FACTS) if self.sales_fact else []

    @property
    def sales_fact(self) -> str | None:
        return self.ranking_test.sales_fact if self.ranking_test else None

    def offers_best_sellers(self, settings: RecommendSettings) -> bool:
        """Tell whether such lists hold recent best sellers, since those beat the ranking."""
        best = self.ranking_test.best_sellers if self.ranking_test else None
        has_won = best is not None and best.have_won(allow_repeats=settings.allow_repeats)
        return has_won and not settings.is_fixed

    @property
    def rows_follow_recent(self) -> bool:
        """Whether the rows of home pages go by the recent profile, which they do where it won."""
        test = self.ranking_test
        return bool(test and test.recent_rows and test.recent_rows.is_won)

    def gives_topic(self, leaders: Int32Array) -> BoolArray:
        """Tell which recommendations name the topic that led to them."""
        return (leaders >= 0) & self.is_public[leaders]

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def read_summary(read: ReadBytes, run: str) -> Summary:
    path = f"{run}/{MODEL}"
    document = read_document(read, path)
    if document is None:
        raise damaged(run, f"it has no {MODEL}")
    try:
        return Summary.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, first['loc']))} {first['msg']}") from None
