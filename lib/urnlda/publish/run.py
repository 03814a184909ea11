"""A published run, as its caller sees it."""

from collections.abc import Callable
from typing import Any

from urnlda.errors import ModelError
from urnlda.publish.manifest import Manifest


class Run:
    """`path` is the run's folder, and `manifest` the content of its `manifest.json`.

    Each table is read when it is asked for, as the kind of DataFrame that the events were.
    """

    def __init__(self, path: str, manifest: Manifest, read: Callable[[str], Any]) -> None:
        self.path, self.manifest, self._read = path, manifest, read

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def __fspath__(self) -> str:
        return self.path

    def _table(self, name: str) -> Any:
        if name not in self.manifest["tables"]:
            has = ", ".join(self.manifest["tables"])
            raise ModelError(f"The run at {self.path} has no table {name}. It has: {has}.")
        return self._read(f"{self.path}/{name}")

    @property
    def run_id(self) -> str:
        return str(self.manifest["run_id"])

    @property
    def user_topics(self) -> Any:
        return self._table("user_topics")

    @property
    def topic_items(self) -> Any:
        return self._table("topic_items")

    @property
    def item_topics(self) -> Any:
        return self._table("item_topics")

    @property
    def topics(self) -> Any:
        return self._table("topics")

    @property
    def recommendations(self) -> Any:
        return self._table("recommendations")

    @property
    def topic_lineage(self) -> Any:
        return self._table("topic_lineage")

    @property
    def similar_items(self) -> Any:
        return self._table("similar_items")

    @property
    def topic_trends(self) -> Any:
        return self._table("topic_trends")
