"""What became of `--targets`, for the log and for the manifest."""

import hashlib
import logging

from urnlda.inputs.faults import describe
from urnlda.inputs.targets import TargetList
from urnlda.recommend.audience_items import AudienceItems
from urnlda.runs.accounts import rows_account
from urnlda.runs.manifest import TargetsAccount
from urnlda.values.ids import hashes

log = logging.getLogger(__name__)


def targets_account(listed: TargetList, wanted: AudienceItems) -> TargetsAccount:
    """Count the targets' rows and items, and log the rows that were dropped."""
    if dropped := listed.tally.dropped:
        log.info("  Rows dropped from the targets: %s.", describe(dropped))
    return {
        **rows_account(listed.tally),
        "items": len(wanted.item_keys),
        "unknown_items": wanted.unknown_items,
        "banned_items": wanted.banned_items,
        "audiences_left_out": wanted.left_out,
    }


def targets_digest(listed: TargetList) -> tuple[str, str]:
    """Return what stands for the targets in a run's fingerprint."""
    both = hashes(listed.audience_keys).tobytes() + hashes(listed.item_keys).tobytes()
    return str(listed.tally.id_type("audience_id")), hashlib.sha256(both).hexdigest()
