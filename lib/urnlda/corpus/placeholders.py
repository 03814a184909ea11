"""Finding an id that stands for many people or for no product, such as the guests' `0`."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from urnlda.corpus.pairs import Pairs
from urnlda.errors import InputError
from urnlda.kernels.keys import group_sums
from urnlda.model.catalogue import Catalogue
from urnlda.notices import warn
from urnlda.settings import OFF, EventSettings
from urnlda.values.ids import NO_VALUE, is_listed

_NO_VALUE = rf"[-?_.*]+|-1|\W*{NO_VALUE}\W*"
_NO_ITEM = re.compile(_NO_VALUE, re.IGNORECASE)
_NO_USER = re.compile(rf"{_NO_VALUE}|[0.-]+|\W*(guest|anon(ymous)?)\b.*", re.IGNORECASE)
_ROWS_OF = "rows of user "
_MOST_NAMED = 3
# Each bar is a share of all rows, and a multiple of the rows that other users have on average.
_PLACEHOLDER_BAR, _ANY_USER_BAR = (0.01, 10), (0.05, 50)
_LEAST_OTHER_USERS = 10
_LEADING_ITEMS, _LEAST_ITEMS, _LEAST_TOKENS = 100, 20, 10
_ITEM_SHARE, _ITEM_MULTIPLE = 0.02, 3


def heavy_user_counts(pairs: Pairs) -> Counter[str]:
    """Count a block's rows and users, and the rows of each user who may have too many.

    A user's share of one block is at least their share of the log, so none is missed.
    """
    rows = group_sums(pairs.rows, pairs.starts)
    heavy = np.flatnonzero(rows >= max(_PLACEHOLDER_BAR[0] * rows.sum(), _PLACEHOLDER_BAR[1]))
    names = (_ROWS_OF + key for key in pairs.user_keys.take(heavy).to_pylist())
    totals = Counter(counted_rows=int(rows.sum()), users_with_rows=int(np.count_nonzero(rows)))
    return totals + Counter(dict(zip(names, rows[heavy].tolist(), strict=True)))


def check_heavy_users(counts: Counter[str], settings: EventSettings) -> None:
    """Warn of users with far more rows than a person has. Refuse one spelt like a missing id."""
    total, others = counts["counted_rows"], counts["users_with_rows"] - 1
    if others < _LEAST_OTHER_USERS:
        return
    heavy = []
    for name, rows in counts.items():
        if name.startswith(_ROWS_OF):
            key = name.removeprefix(_ROWS_OF)
            share, multiple = _PLACEHOLDER_BAR if _NO_USER.fullmatch(key) else _ANY_USER_BAR
            if rows >= max(share * total, multiple * (total - rows) / others):
                heavy.append((-rows, key))
    is_trusted = settings.trust_ids or settings.exclude_users == OFF
    for fewer, key in sorted(heavy):
        if _NO_USER.fullmatch(key) and not is_trusted:
            raise InputError(
                f"The user {key[:20]!r} has {-fewer / total:.0%} of the rows, and is spelt like a "
                "guest or a missing id. List it in --exclude-users. If it is one person, give "
                "--exclude-users none, or --set events.trust_ids=true."
            )
    for fewer, key in sorted(heavy)[:_MOST_NAMED]:
        said = (
            f"has {-fewer / total:.0%} of the rows, and counts as one person. If that id stands "
            "for guests, staff or a bot, list it in --exclude-users."
        )
        warn(f"  The user {key[:60]!r} {said}", stored=f"  One user {said}")


def check_leading_items(
    catalogue: Catalogue, listed: Sequence[pa.Array], settings: EventSettings
) -> None:
    """Refuse a leading item that is spelt like a missing value, and warn of one that dwarfs all.

    An item that is `listed`, as in the catalogue, is a real one whatever its spelling.
    """
    tokens, total = catalogue.tokens[:_LEADING_ITEMS], int(catalogue.tokens.sum())
    leading = catalogue.keys[:_LEADING_ITEMS]
    keys, giants = leading.to_pylist(), 0
    for count in range(1, _MOST_NAMED + 1) if len(keys) >= _LEAST_ITEMS else ():
        if tokens[count - 1] >= max(_ITEM_SHARE * total, _ITEM_MULTIPLE * tokens[count]):
            giants = count
    is_real = np.full(len(keys), settings.trust_ids or settings.exclude_items == OFF)
    for each in listed:
        is_real |= is_listed(leading, each, catalogue.id_type)
    for at in np.flatnonzero(tokens >= _LEAST_TOKENS).tolist():
        said = f"The item {keys[at][:60]!r} has {tokens[at] / total:.1%} of the tokens"
        is_odd = _NO_ITEM.fullmatch(keys[at]) or (at < giants and keys[at] == "0")
        if is_odd and not is_real[at]:
            raise InputError(
                f"{said}, and is spelt like a missing id. List it in --exclude-items. If it is "
                "real, list it in --items, give --exclude-items none, or --set "
                "events.trust_ids=true."
            )
        if at < giants:
            warn(f"  {said}, and may be recommended. If it is a fee, list it in --exclude-items.")
