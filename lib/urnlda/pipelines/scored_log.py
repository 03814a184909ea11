"""The start of a job that applies a stored model: read the events as that model's users."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from urnlda.corpus.pairs import Pairs, decay_of
from urnlda.corpus.tokens import count_known
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.inputs.events import EventLog, Events, read_events
from urnlda.model.item_blocks import BlockedModel
from urnlda.pipelines.reading import partition_pairs
from urnlda.runs import accounts
from urnlda.runs.attempt import Attempt
from urnlda.runs.lapses import given_inputs, require_inputs_of_model
from urnlda.runs.manifest import Manifest
from urnlda.runs.stored_run import StoredRun
from urnlda.settings import Settings
from urnlda.values.days import local_day


class ScoredLog(NamedTuple):
    """The events that a stored model is applied to."""

    events: Events
    pairs: Blocks[Pairs]
    counts: Counter[str]  # from `count_known`
    user_type: pa.DataType
    last_day: int | None  # of the newest event, if the log has times


def read_scored_log(
    engine: Engine, event_log: EventLog, model: BlockedModel, settings: Settings, stage: Stages
) -> ScoredLog:
    """Read the events into blocks of users, and refuse a log whose items the model lacks."""
    with stage("scan_events"):
        events = read_events(event_log._replace(levels=model.levels), settings)
    with stage("deal_users"):
        decay = decay_of(events, settings, model.summary)
        pairs = partition_pairs(engine, events, settings, decay).cached()
        counts = count_known(pairs, model.catalogue)
    accounts.require_known_items(events, counts, model.catalogue, settings.gate)
    end = events.totals.timeline.end()
    last_day = None if end is None else local_day(end, settings.events.timezone)
    return ScoredLog(events, pairs, counts, events.totals.tally.id_type("user_id"), last_day)


def checked_inputs(
    run: Attempt, stored: StoredRun, event_log: EventLog, **others: pa.Array | None
) -> Manifest:
    """Return the manifest's part on the job's lists, unless it lacks one that it needs."""
    lists = {
        "exclude-users": event_log.excluded_users,
        "exclude-items": event_log.excluded,
        **others,
    }
    given = given_inputs(lists)
    if not run.must_build:
        return {"inputs": given}
    waived = require_inputs_of_model(
        given, lists, run.settings, stored.manifest, run.runs_to_match()
    )
    return {"inputs": given, "inputs_waived": waived}
