"""Finding a crowd of users who all take the same items, as bots do.

It is only warned of, since a school's book list or a boxed set looks the same.
"""

import numpy as np
from scipy import sparse

from urnlda.corpus.sample import Sample
from urnlda.model.catalogue import Catalogue
from urnlda.notices import warn

_SAMPLED_USERS, _LEAST_ITEMS = 1500, 5
_LEAST_LIKENESS = 0.6  # of two users' items, by Jaccard's index
_LEAST_USERS, _LEAST_SHARE = 20, 0.02
_LEAST_LIFT = 4.0  # of the share of the crowd that has an item, over the share of the others
_ITEMS_NAMED = 30


def warn_of_crowd(pairs: Sample, catalogue: Catalogue) -> None:
    """Warn of the largest crowd among the first users of a sample, which are in a random order."""
    users = pairs.users
    some = users < _SAMPLED_USERS
    items, item = np.unique(pairs.items[some], return_inverse=True)
    if len(items) < _LEAST_ITEMS:
        return
    taken = sparse.csr_array((np.ones(len(item), np.float32), (users[some], item)))
    sizes, shared = np.diff(taken.indptr), (taken @ taken.T).toarray()
    either = sizes[:, None].astype(np.float32) + sizes.astype(np.float32) - shared
    is_alike = (shared >= _LEAST_LIKENESS * either) & (shared >= _LEAST_ITEMS)
    is_member = is_alike[is_alike.sum(axis=1).argmax()]
    if not max(_LEAST_USERS, _LEAST_SHARE * len(sizes)) <= is_member.sum() < len(sizes):
        return
    inside, outside = (taken[np.flatnonzero(each)].mean(axis=0) for each in (is_member, ~is_member))
    theirs = inside > 0.5
    if (theirs & (inside > _LEAST_LIFT * outside)).sum() < _LEAST_ITEMS:
        return
    keys = catalogue.keys.take(items[theirs]).to_pylist()
    named = ", ".join(repr(key[:40]) for key in keys[:_ITEMS_NAMED])
    more = f" and {len(keys) - _ITEMS_NAMED:,} more" * (len(keys) > _ITEMS_NAMED)
    warn(
        f"About {is_member.mean():.0%} of the users take nearly the same {len(keys):,} items and "
        f"little else, so those will be recommended to others: {named}{more}. If they are bots, "
        "leave them out with --exclude-users."
    )
