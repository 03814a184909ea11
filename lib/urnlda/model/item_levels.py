"""`--item-level`: the value that each item is trained as, such as its parent."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from urnlda.values.ids import places


class ItemLevels(NamedTuple):
    """An item that is not among `keys` stands for itself."""

    keys: pa.Array  # the ids that the events use, as text and rising
    values: pa.Array  # as text
    kind: pa.DataType  # of the values in the catalogue

    def applied_to(self, keys: pa.Array) -> pa.Array:
        """Return the text that each of these ids is trained as."""
        at = places(keys, self.keys)
        return pc.coalesce(self.values.take(pa.array(at, mask=at < 0)), keys)
