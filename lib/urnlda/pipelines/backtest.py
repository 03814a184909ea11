"""The `backtest` job: train on the events before a cut, and score the days after it."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from urnlda.accounts import input_accounts, manifest_parts
from urnlda.accounts.input_accounts import targets_account
from urnlda.audiences.audience_items import match_targets
from urnlda.audiences.scores import AudienceScorer
from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import pair_counts
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import InputError, SettingsError
from urnlda.evaluation.backtest_audiences import audience_outcome
from urnlda.evaluation.backtest_lists import list_outcomes
from urnlda.evaluation.future import LENGTH
from urnlda.inputs.events import open_events, read_events
from urnlda.inputs.sources import Table
from urnlda.inputs.targets import read_targets
from urnlda.pipelines.job_engine import checkpoint_folder
from urnlda.pipelines.modelling import make_model
from urnlda.pipelines.reading import Inputs, Sources, partition_pairs, read_inputs
from urnlda.settings import Settings, resolve
from urnlda.stored.earlier_models import EarlierModels
from urnlda.stored.manifest import window_of
from urnlda.topics.curation import read_curation
from urnlda.training.resumable import CheckpointFolders
from urnlda.values.pair_sums import Decay
from urnlda.values.times import MICROS_PER_DAY, to_micros

DAYS, _MOST_DAYS = 28, 3660


def backtest(
    engine: Engine,
    sources: Sources,
    cut: str,
    days: int,
    settings: Settings,
    scratch: str | None,
    targets: Table | None = None,
) -> dict[str, Any]:
    """Return the figures and the verdict, for the lists and for the audiences of `targets`."""
    before, after = _windows(cut, days, settings)
    stage, curation = Stages(engine.driver, engine), read_curation(engine, before).seeds_alone()
    listed = None if targets is None else read_targets(engine, targets, settings)
    inputs = read_inputs(engine, sources, before, stage)
    assert inputs.calendar
    corpus, last_day = inputs.corpus, inputs.calendar.last_day
    wanted = listed and match_targets(
        listed, inputs.catalogue, inputs.levels, inputs.rules and inputs.rules.items
    )
    of_targets = listed and wanted and targets_account(listed, wanted)
    with stage("read_future"):
        future, rows, covered = _read_future(engine, sources, inputs, after)
    span = f"{days} days" if covered >= days else f"{covered} days with events, of the {days}"
    with checkpoint_folder(engine, scratch, "_backtest") as folder:
        resuming = CheckpointFolders(folder, by_driver=not scratch)
        made = make_model(
            engine, inputs, EarlierModels(), curation, "backtest", before, resuming, stage
        )
        model, is_allowed = made.model, made.model.own_allowed
        with stage("score"):
            outcomes = list_outcomes(model, corpus, is_allowed, last_day, future)
            reached = None
            if wanted:
                scorer = AudienceScorer.of(model, wanted, before, last_day, inputs.user_type)
                size = min(before.audience.size, corpus.counts["users"])
                reached = audience_outcome(model, scorer, corpus.pairs, future, size)
    if not outcomes["all_items"].sums["users",]:
        raise InputError(f"No user has events both before {cut} and after it. Check --cut.")
    said = (f"for {kind.replace('_', ' ')}, {each.verdict()}" for kind, each in outcomes.items())
    verdict = f"By recall@{LENGTH} over the {span} from {cut}: {'; '.join(said)}."
    return {
        "cut": window_of(before)[1],
        "days": days,
        "days_with_events": covered,
        **{kind: each.figures(int(is_allowed.sum())) for kind, each in outcomes.items()},
        **({"audiences": reached.figures() | {"targets": of_targets}} if reached else {}),
        "ranking": manifest_parts.ranking_account(made.ranking),
        "rows": {"before": inputs.account.events, "after": rows},
        "verdict": f"{verdict} {reached.verdict()}" if reached else verdict,
    }


def _windows(cut: str, days: int, settings: Settings) -> tuple[Settings, Settings]:
    if not 1 <= days <= _MOST_DAYS:
        raise SettingsError(f"--days cannot be {days}: give a number from 1 to {_MOST_DAYS:,}.")
    try:
        before = resolve(settings, {"events.until": cut, "recommend.count": LENGTH})
    except SettingsError as error:
        raise SettingsError(
            str(error).replace("events.until", "--cut").replace("until (", "--cut (")
        ) from None
    assert before.events.until
    start, until = before.events.instant(before.events.until), settings.events.until
    if start > datetime.now(UTC) or (until and settings.events.instant(until) <= start):
        raise SettingsError(f"--cut cannot be {cut}: give a past date, before any --until.")
    ends = before.events.until + timedelta(days=days), until
    end = min(filter(None, ends), key=settings.events.instant)
    window = {"since": before.events.until, "until": end, "half_life_days": None}
    return before, resolve(settings, {"events": window})


def _read_future(
    engine: Engine, sources: Sources, inputs: Inputs, settings: Settings
) -> tuple[Blocks[Pairs], object, int]:
    """Read the pairs after the cut, with their account and the days that they span."""
    settings = resolve(settings, {"events.liked_from": inputs.as_read.liked_from})
    opened = open_events(engine, sources.events, settings)
    events = read_events(opened._replace(levels=inputs.levels), settings)
    pairs = partition_pairs(
        engine, events, settings, Decay(None), len(inputs.corpus.pairs)
    ).cached()
    counts = pairs.map(pair_counts).reduce(Counter.__add__)
    if not counts["pairs"]:
        raise InputError(
            f"{events.name} has no usable events in the days from --cut. Give an earlier one."
        )
    assert settings.events.since
    span = (events.totals.timeline.end() or 0) - to_micros(
        settings.events.instant(settings.events.since)
    )
    return pairs, input_accounts.events_account(events, counts), span // MICROS_PER_DAY + 1
