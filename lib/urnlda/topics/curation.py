"""The file in which a team renames, merges, hides and seeds topics, and arranges themes."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, NamedTuple, Self

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.dataflow.engine import Engine
from urnlda.errors import SettingsError
from urnlda.inputs.toml_entries import AS_LIST, parse_entries, read_file
from urnlda.model.item_levels import ItemLevels
from urnlda.settings import Settings, Whole
from urnlda.stored.summary import SeededTopic
from urnlda.values.ids import TEXT
from urnlda.values.words import name_key, without_controls

log = logging.getLogger(__name__)


_Id = Annotated[Whole, Field(ge=0)]
_SPACED = BeforeValidator(
    lambda text: " ".join(without_controls(text).split()) if isinstance(text, str) else text
)


_Name = Annotated[str | None, Field(min_length=1, max_length=MAX_NAME_LENGTH), _SPACED]


class TopicEntry(BaseModel):
    """One `[[topic]]`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: _Id | None = None
    name: _Name = None
    merge: Annotated[list[_Id], AS_LIST] = []
    hidden: bool = False
    seeds: Annotated[list[str], AS_LIST] = []

    @model_validator(mode="after")
    def _is_a_topic(self) -> Self:
        if self.id is None and not (self.name and self.seeds):
            raise ValueError("give it an id, or else a name and seeds")
        return self


class ThemeEntry(BaseModel):
    """One `[[theme]]`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: _Id | None = None
    name: _Name = None
    topics: Annotated[list[_Id], AS_LIST] = []

    @model_validator(mode="after")
    def _is_a_theme(self) -> Self:
        if self.id is None and not (self.name and self.topics):
            raise ValueError("give it an id, or else a name and topics")
        return self


class Curation(NamedTuple):
    path: str = ""
    entries: Sequence[TopicEntry] = ()
    themes: Sequence[ThemeEntry] = ()

    @property
    def ids(self) -> list[int]:
        """Every topic that its `[[topic]]` entries mention."""
        return [each for own in self.entries for each in (own.id, *own.merge) if each is not None]

    @property
    def placed_ids(self) -> list[int]:
        """The topics that it puts in themes."""
        return [each for theme in self.themes for each in theme.topics]

    @property
    def kept_ids(self) -> set[int]:
        """The topics that no night may drop, because the file speaks of them."""
        return {*self.ids, *self.placed_ids}

    @property
    def is_empty(self) -> bool:
        return not (self.entries or self.themes)

    @property
    def digest(self) -> str | None:
        """A hash of what the file says, in whatever order and layout, if it says anything."""
        said = sorted(entry.model_dump_json() for entry in (*self.entries, *self.themes))
        return hashlib.sha256(repr(said).encode()).hexdigest() if said else None

    def require_issued(self, next_topic_id: int, next_theme_id: int) -> None:
        theme_ids = [each.id for each in self.themes if each.id is not None]
        for kind, ids, next_id in (
            ("topic", [*self.ids, *self.placed_ids], next_topic_id),
            ("theme", theme_ids, next_theme_id),
        ):
            if unknown := [each for each in ids if each >= next_id]:
                issued = (
                    f"The highest so far is {next_id - 1}"
                    if next_id
                    else f"It has no run with {kind}s yet"
                )
                raise SettingsError(
                    f"{self.path} names the {kind} {unknown[0]}, which this output folder has "
                    f"never issued. {issued}. Take ids from a published run's `{kind}s`."
                )

    def require_apart(self, background: int | None) -> None:
        if any(background in entry.merge for entry in self.entries):
            raise SettingsError(
                f"{self.path} merges the background topic, {background}, into another. Hide it, or "
                "merge the other into it."
            )
        if background in self.placed_ids:
            raise SettingsError(
                f"{self.path} puts the background topic, {background}, in a theme. Take it out."
            )

    def with_ids(self, ids: Mapping[int, int]) -> "Curation":
        """Give the entries at some indexes their topics' ids."""
        entries = [
            entry.model_copy(update={"id": ids.get(at, entry.id)})
            for at, entry in enumerate(self.entries)
        ]
        return self._replace(entries=entries)

    def seeds_alone(self) -> "Curation":
        """Keep only the entries that name no id, for a job that has issued none."""
        seeded = [each for each in self.entries if each.id is None and not each.merge]
        if len(seeded) < len(self.entries):
            log.info(
                "Passing over the curation's entries that name ids. This job has its own topics."
            )
        return self._replace(entries=seeded, themes=())

    def at_level(self, levels: ItemLevels | None) -> "Curation":
        """Put the values of `--item-level` in the seeds' place."""
        if not levels:
            return self
        seeds = (
            levels.applied_to(pa.array(each.seeds, TEXT)).unique().to_pylist()
            for each in self.entries
        )
        return self._replace(
            entries=[
                entry.model_copy(update={"seeds": own})
                for entry, own in zip(self.entries, seeds, strict=True)
            ]
        )

    def with_ids_of(self, seeded: Sequence[SeededTopic]) -> "Curation":
        """Give each entry that has no id that of an earlier topic.

        It is the topic with its name, or else with its seeds.
        """
        entries = [entry.model_copy() for entry in self.entries]
        free = [each for each in seeded if each.topic_id not in {own.id for own in entries}]
        for by_name in (True, False):
            for entry in (each for each in entries if each.id is None):
                alike = (each for each in free if _is_alike(entry, each, by_name=by_name))
                if found := next(alike, None):
                    entry.id = found.topic_id
                    free.remove(found)
        for entry in (each for each in entries if each.id is None):
            if twin := next((e for e in seeded if _is_alike(entry, e, by_name=True)), None):
                raise SettingsError(
                    f"{self.path} has two entries for {entry.name!r}, which is the topic "
                    f"{twin.topic_id}. Make them one, with that id."
                )
        return self._replace(entries=entries)

    def merges(self, parts: Collection[int], published: Collection[int]) -> Mapping[int, int]:
        """Return the published id of each of this run's `parts`. `published` are the last run's.

        A merged topic keeps its id for as long as any part of it lives.
        """
        into = {part: part for part in parts}
        for entry in self.entries:
            if entry.id is not None and (entry.id in parts or entry.id in published):
                into |= {part: entry.id for part in entry.merge if part in parts}
        return into


def _is_alike(entry: TopicEntry, earlier: SeededTopic, *, by_name: bool) -> bool:
    if by_name:
        return name_key(entry.name or "") == name_key(earlier.name)
    return 2 * len({*entry.seeds} & {*earlier.seeds}) > min(len(entry.seeds), len(earlier.seeds))


def read_curation(engine: Engine, settings: Settings) -> Curation:
    path = settings.topics.curation
    return parse_curation(read_file(engine, path), path) if path else Curation()


def parse_curation(content: bytes | None, path: str) -> Curation:
    found = parse_entries(content, path, "--curation", {"topic": TopicEntry, "theme": ThemeEntry})
    for word, entries in found.items():
        names = [entry.name for entry in entries if entry.name]
        times = Counter(map(name_key, names))
        if alike := [name for name in names if times[name_key(name)] > 1]:
            raise SettingsError(
                f"{path} calls two {word}s {alike[0]!r}. Rename one, or merge them."
            )
    curation = Curation(path, found["topic"], found["theme"])
    theme_ids = [each.id for each in curation.themes if each.id is not None]
    for ids, said in (
        (
            curation.ids,
            "the topic {} twice. Give a topic one entry, or one place in another's `merge`, "
            "which may list several",
        ),
        (theme_ids, "the theme {} twice. Give a theme one entry"),
        (curation.placed_ids, "the topic {} in `topics` twice. A topic belongs to one theme"),
    ):
        if twice := [each for each, times in Counter(ids).items() if times > 1]:
            raise SettingsError(f"{path} names {said.format(twice[0])}.")
    return curation
