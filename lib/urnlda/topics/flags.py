"""What is worth knowing of each topic, and which topics to distrust."""

from typing import NamedTuple

import numpy as np

from urnlda.chance import standard_errors
from urnlda.evaluation import coherence
from urnlda.evaluation.withheld import Measures
from urnlda.kernels.arrays import Float64Array
from urnlda.model.top_lists import TopLists, heads, nearest_rows, unit_rows
from urnlda.stored.summary import TopicSet

STEADY = 0.6
_SURELY_STEADY = 0.95
"""Noise wanders, so a topic that stays this still is real, however few its users."""
_CORE, _COHERENT = 5, 0.05  # items, and their NPMI
_SPARE_SHARE = 0.2  # of an even share
_DUPLICATE_COSINE = 0.8


class Diagnostics(NamedTuple):
    columns: dict[str, list[object]]  # of `topics`
    reasons: dict[int, str]  # by a flagged topic's id, the figures that decided it and their limits


def diagnose(
    summary: TopicSet,
    lists: TopLists,
    steadiness: Float64Array,
    measures: Measures,
    users: int,
    *,
    are_chosen: bool = False,
) -> Diagnostics:
    """Return the diagnostic columns of `topics`. `measures` are for `heads(lists, coherence.TOP)`.

    Topics that `auto` has chosen have predicted ten times as many held-out pairs already.
    """
    top, share, shared = heads(lists, coherence.TOP), np.array(summary.share), measures.shared
    others, cosines = nearest_rows(unit_rows(lists, np.unique(lists.items)), 1)
    nearest, cosine = others[:, 0], cosines[:, 0].clip(max=1)
    npmi = coherence.npmi(shared, top, users)
    is_lesser = (share < share[nearest]) | (
        (share == share[nearest]) & (np.arange(len(share)) > nearest)
    )
    # A niche has few items of its own, and the rest of its list is whatever came along.
    core, evidence = coherence.npmi(shared, top, users, _CORE), measures.standard_scores()
    is_meant = np.isin(summary.topic_ids, [each.topic_id for each in summary.seeded]) | are_chosen
    is_incoherent = ~((core > _COHERENT) | (steadiness >= _SURELY_STEADY) | is_meant)
    needed = standard_errors(len(share))
    is_noise = ((steadiness < STEADY) | is_incoherent) & (evidence < needed)
    least_share = _SPARE_SHARE / len(share)
    tests = {
        "background": np.array(summary.topic_ids) == summary.background,
        "duplicate": (cosine >= _DUPLICATE_COSINE) & is_lesser,
        "spare": is_noise & (share < least_share),
        "junk": is_noise,
    }
    flags = [flag or None for flag in np.select(list(tests.values()), list(tests), "").tolist()]

    def reason(at: int) -> str:
        if flags[at] == "duplicate":
            found = f"Its cosine with a larger topic is {cosine[at]:.2f}"
            return f"{found}, and should be under {_DUPLICATE_COSINE}."
        small = f" Its share is {share[at]:.2%}, under {least_share:.2%}." * (flags[at] == "spare")
        return _why_noise(steadiness[at], core[at], evidence[at], needed) + small

    mass = np.concatenate([[0], np.cumsum(lists.probabilities)])
    ends = np.minimum(lists.starts[:-1] + coherence.TOP, lists.starts[1:])

    def where(is_known: np.ndarray, values: np.ndarray) -> list[object]:
        return [*np.where(is_known, values.astype(object), np.array(None))]

    columns: dict[str, list[object]] = {
        "top_mass": (mass[ends] - mass[lists.starts[:-1]]).clip(max=1).tolist(),
        "umass": where(~np.isnan(npmi), coherence.umass(shared, top)),
        "npmi": where(~np.isnan(npmi), npmi),
        "nearest_topic_id": where(cosine > 0, np.array(summary.topic_ids)[nearest]),
        "nearest_similarity": cosine.tolist(),
        "steadiness": where(~np.isnan(steadiness), steadiness),
        "flag": list(flags),
    }
    flagged = (at for at, flag in enumerate(flags) if flag not in (None, "background"))
    return Diagnostics(columns, {summary.topic_ids[at]: reason(at) for at in flagged})


def _why_noise(steadiness: float, core: float, evidence: float, needed: float) -> str:
    if steadiness < STEADY:
        cause = f"Its steadiness is {steadiness:.2f}, under {STEADY}."
    elif np.isnan(core):
        cause = "It lists fewer than two items."
    else:
        cause = f"The NPMI of its {_CORE} top items is {core:.2f}, and should be over {_COHERENT}."
    return f"{cause} It beats popularity by {evidence:.1f} standard errors, under {needed:.1f}."
