from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from urnlda.kernels import cells
from urnlda.training.packed import Counts, pack_counts, total, unpack_counts

tables = st.dictionaries(st.tuples(st.integers(0, 6), st.integers(0, 4)), st.integers(1, 2**40))


def as_cells(table):
    pairs = sorted((item << 16 | topic, value) for (item, topic), value in table.items())
    return cells.Cells(*np.array(pairs, np.int64).reshape(-1, 2).T.copy())


def as_dict(table):
    assert (np.diff(table.keys) > 0).all()
    return {divmod(key, 1 << 16): value for key, value in zip(*table, strict=True)}


@given(tables, tables)
def test_tables_add_cell_by_cell(left, right):
    assert as_dict(cells.add(as_cells(left), as_cells(right))) == Counter(left) + Counter(right)


_FAR_APART = st.tuples(
    st.sampled_from([0, 31, 32, 33, 10**6]), st.sampled_from([0, 63, 64, 19_999])
)


@given(st.lists(st.dictionaries(_FAR_APART, st.sampled_from([1, 300, 2**40])), max_size=70))
def test_many_tables_add_in_one_pass(many):
    summed = total(Counts(as_cells(each)).packed() for each in many)
    assert as_dict(summed.cells) == sum(map(Counter, many), Counter())


@given(tables)
def test_a_table_survives_a_shuffle(table):
    pieces = cells.split(as_cells(table), np.array([0, 2, 3, 7]))
    assert as_dict(cells.join([unpack_counts(pack_counts(piece)) for piece in pieces])) == table


@given(tables, st.integers(1, 2**40))
def test_pruning_keeps_large_cells_and_each_items_best(table, floor):
    expected = {cell: value for cell, value in table.items() if value >= floor}
    for item in {item for item, _ in table}:
        best = max(sorted(cell for cell in table if cell[0] == item), key=table.get)
        expected[best] = table[best]
    assert as_dict(cells.prune(as_cells(table), floor)) == expected


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 19_999))),
    st.sampled_from([6, 200_000]),
    st.sampled_from([1, 65, 4096, 4097, 20_000]),
)
def test_the_recount_counts_every_token(tokens, distinct, topics):
    rows = np.array([distinct - 1 - row for row, _ in tokens], np.uint32)
    z = np.array([topics - 1 - k % topics for _, k in tokens], np.uint16)
    items = np.arange(distinct, dtype=np.uint32) * 3
    expected = Counter(zip(items[rows].tolist(), z.tolist(), strict=True))
    assert as_dict(cells.count_tokens(rows, z, items, topics)) == expected
    assert as_dict(cells.tally(items[rows].astype(np.int64) << 16 | z, topics)) == expected
