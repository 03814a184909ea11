"""When a log's events happened, told so that a handful of wrong dates has no say."""

from dataclasses import dataclass

import numpy as np

from urnlda.kernels.arrays import Int64Array
from urnlda.values.times import MICROS_PER_DAY, NO_TIME

_HANDFUL, _HANDFUL_SHARE = 10, 0.002
_MOST_STRAY_SHARE = 0.1
_LEAST_PACE = 0.02  # of the usual rows a day
_TWO_DAYS, _YEAR = 2 * MICROS_PER_DAY, 366 * MICROS_PER_DAY


@dataclass
class Timeline:
    """One entry for each day that has events, from the first."""

    newest: Int64Array  # microseconds
    rows: Int64Array

    @classmethod
    def of(cls, micros: Int64Array | None, rows: Int64Array | None = None) -> "Timeline":
        if micros is None or not len(known := micros[micros != NO_TIME]):
            return cls(np.empty(0, np.int64), np.empty(0, np.int64))
        days = known // MICROS_PER_DAY
        days -= days.min()
        counts = np.bincount(days, rows).astype(np.int64)
        newest = np.full(len(counts), NO_TIME)
        np.maximum.at(newest, days, known)
        return cls(newest[counts > 0], counts[counts > 0])

    def __add__(self, other: "Timeline") -> "Timeline":
        return Timeline.of(np.append(self.newest, other.newest), np.append(self.rows, other.rows))

    def before_newest(self, rows: float) -> int:
        """Return the end of the last day, once the newest `rows` are set aside."""
        later = np.cumsum(self.rows[::-1])
        days_back = min(int(np.searchsorted(later, rows, "right")), len(later) - 1)
        return int(self.newest[-1 - days_back])

    def end(self) -> int | None:
        """Return the time of the newest event, less outliers.

        Those are a handful of rows that are days past the rest, or up to a tenth of the rows if
        they are far too few for the time that they add.
        """
        if not (total := int(self.rows.sum())):
            return None
        handful = int(min(max(_HANDFUL, _HANDFUL_SHARE * total), _MOST_STRAY_SHARE * total))
        last, earlier = self.before_newest(handful), self.before_newest(2 * handful)
        # Rows that follow at about the pace of those before them still count.
        near = self.newest[self.newest <= last + max(_TWO_DAYS, 5 * (last - earlier))][-1]
        return int(min(near, self._end_of_bulk()))

    def _end_of_bulk(self) -> int:
        """Return the end of the day after which rows no longer come at a fraction of their pace."""
        rows, stray = np.cumsum(self.rows), _MOST_STRAY_SHARE * self.rows.sum()
        first, last = np.searchsorted(rows, [stray, rows[-1] - stray]).tolist()
        span = self.newest[last] - self.newest[first] + MICROS_PER_DAY
        due = _LEAST_PACE * rows[-1] / span * (self.newest - self.newest[0])
        due += stray * np.cumsum(np.diff(self.newest, prepend=self.newest[0]) > _YEAR)
        at = last + int((rows - due)[last:].argmax())
        is_apart = np.diff(self.newest[at:]) > _TWO_DAYS
        return int(self.newest[at + is_apart.argmax() if is_apart.any() else -1])

    def start(self) -> int:
        """Return a moment of the first day, less the outliers before the rest."""
        rows, backwards = np.cumsum(self.rows), Timeline(-self.newest[::-1], self.rows[::-1])
        first = self.newest[np.searchsorted(rows, _HANDFUL_SHARE * rows[-1], "right")]
        return int(max(first, -backwards._end_of_bulk()))

    def rows_after(self, moment: int) -> int:
        return int(self.rows[self.newest > moment].sum())
