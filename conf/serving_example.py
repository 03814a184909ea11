"""Serve from the newest run of an output folder, and pick up each night's without a restart.

Copy this class into your service. Run `urnlda compile` when its image is built.

    latest = LatestModel("out")
    latest.current.recommend(item_ids)
"""

import json
import logging
import threading

from pyarrow import fs

import urnlda


class LatestModel:
    def __init__(self, folder: str, seconds: float = 60) -> None:
        self._folder, self._seconds, self._is_closed = folder, seconds, threading.Event()
        self._version = self._published_version()
        self.current = self._loaded()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()

    def _published_version(self) -> tuple[str, str]:
        """Return the latest run's id and time, which also changes if that id is replaced."""
        store, folder = fs.LocalFileSystem(), self._folder
        if "://" in folder:
            store, folder = fs.FileSystem.from_uri(folder)
        with store.open_input_stream(f"{folder}/latest.json") as stream:
            path = json.load(stream)["path"]
        with store.open_input_stream(f"{folder}/{path}/manifest.json") as stream:
            return path, json.load(stream)["created"]

    def _loaded(self) -> "urnlda.serving.Model":
        model = urnlda.load(self._folder)
        model.recommend([])  # The first call lays out the candidates.
        return model

    def _follow(self) -> None:
        while not self._is_closed.wait(self._seconds):
            try:
                if (version := self._published_version()) != self._version:
                    self.current, self._version = self._loaded(), version
            except (OSError, ValueError, urnlda.UrnldaError):
                logging.exception("Still serving the run %s.", self.current.run_id)
