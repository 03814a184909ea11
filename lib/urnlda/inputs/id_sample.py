"""A sample of a column's distinct ids, from which their number can be estimated."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from urnlda.values.ids import TEXT, hashes

_IDS_SAMPLED = 5000


@dataclass
class IdSample:
    """The ids with the smallest hashes, which are the same however the log is cut up."""

    keys: pa.Array = field(default_factory=lambda: pa.array([], TEXT))

    @classmethod
    def of(cls, keys: pa.Array) -> "IdSample":
        keys = keys.drop_null()
        if len(keys) > _IDS_SAMPLED:
            keys = keys.take(np.argpartition(hashes(keys), _IDS_SAMPLED)[:_IDS_SAMPLED])
        return cls(keys)

    def __add__(self, other: "IdSample") -> "IdSample":
        return IdSample.of(pa.concat_arrays([self.keys, other.keys]).unique())

    def distinct(self) -> int:
        """Estimate the number of distinct ids, to within a few percent.

        A full sample holds the same share of the ids as it covers of the range of hashes.
        """
        if len(self.keys) < _IDS_SAMPLED:
            return len(self.keys)
        return _IDS_SAMPLED * 2**64 // int(hashes(self.keys).max())
