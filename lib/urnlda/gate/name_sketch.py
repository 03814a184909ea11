"""A sketch of the texts that names come from, which no run stores, and the check of two sketches.

It holds the items whose ids have the lowest hashes, so that two runs sample the same ones. Each has
a few min-hashes of its words, of which two texts share about as many as they share words.
"""

import numpy as np
import pyarrow as pa

from urnlda.gate.comparison import NO_FIGURE, Comparison, Night, share_kept, share_of
from urnlda.gate.input_figures import shuffled
from urnlda.gate.run_figures import RunFigures
from urnlda.inputs.titles import Titles
from urnlda.kernels.keys import mixed
from urnlda.values.ids import TEXT, hashes, without_point
from urnlda.values.words import folded_words

_SAMPLED_ITEMS, _LEAST_ITEMS, _MIN_HASHES = 256, 10, 8
_ENTRY = np.dtype([("item", ">u4"), ("words", np.uint8, _MIN_HASHES)])


def sketch_names(names: Titles) -> str:
    """Return the sketch, as hexadecimal text."""
    items, some = (each[:_SAMPLED_ITEMS] for each in np.unique(_hashed(names.keys), True))
    sketch = np.zeros(len(items), _ENTRY)
    sketch["item"] = items
    for at, text in enumerate(names.texts.take(some).to_pylist()):
        words = hashes(pa.array(folded_words(text) or [text], TEXT))
        sketch["words"][at] = [int(mixed(words, seed).min()) % 256 for seed in range(_MIN_HASHES)]
    return sketch.tobytes().hex()


def _hashed(keys: pa.Array) -> np.ndarray:
    return (hashes(without_point(keys)) >> np.uint64(32)).astype(np.uint32)


def _sketch_of(run: RunFigures) -> np.ndarray:
    text = run.items.get("name_sketch", "") if run.items else ""
    return np.frombuffer(bytes.fromhex(text), _ENTRY)


def name_texts_kept(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    """Estimate the share of the texts that are the same, or nearer their own than another's."""
    run, catalogue = night.run, night.sampled.catalogue
    if reason := run.changed_setting(earlier, ["topics.name_cols"]):
        return reason
    if run.name_columns != earlier.name_columns:
        return "names draw on other columns"
    now, before = _sketch_of(run), _sketch_of(earlier)
    if not len(before):
        return NO_FIGURE
    if len(now) == _SAMPLED_ITEMS:
        before = before[before["item"] <= now["item"][-1]]
    if not run.settings.items.level_col:  # An item with no events may leave the catalogue.
        before = before[np.isin(before["item"], _hashed(catalogue.keys))]
    if len(before) < _LEAST_ITEMS:
        return "the previous run had too few texts of this run's items"
    _, here, there = np.intersect1d(now["item"], before["item"], return_indices=True)
    own, chance = (
        (now["words"][here] == before["words"][order]).mean(axis=1)
        for order in (there, there[shuffled(len(there))])
    )
    kept = share_of(np.where(own == 1, 1, np.sign(own - chance)).sum(), len(before))
    return share_kept(
        kept, least, "{:.0%} of the items have about the text for names that they had"
    )
