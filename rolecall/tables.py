"""DataFrames, arrays and database rows as lists and dicts. Their own texts leave out most of their values.

No library is imported here: a value of one can only exist if the user has loaded it.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

MOST_VALUES = 100_000  # of one table or array. That is far more than a prompt takes.


def table_data(value: Any) -> Any:
    """The values in a table, an array or a row. Anything else is returned as it is."""
    for module, name, convert in _KINDS:
        kind = getattr(sys.modules.get(module), name, None)
        if kind is not None and isinstance(value, kind):
            return convert(value)
    return _orm_row(value) if "sqlalchemy.orm" in sys.modules else value


def _table(columns: list[Any], count: int, first_rows: Callable[[int], list[Any]]) -> dict[str, Any]:
    """Each column is named once, which takes far fewer tokens than an object for each row."""
    kept = max(MOST_VALUES // max(len(columns), 1), 1)
    cut = {"cut": f"Only the first {kept:,} of {count:,} rows are given."} if count > kept else {}
    return {"columns": columns, "row_count": count, **cut, "rows": first_rows(kept)}


def _pandas_frame(frame: Any) -> dict[str, Any]:
    index = frame.index
    # An index that only numbers the rows says nothing. Any other, such as a groupby's, is data.
    if any(name is not None for name in index.names) or not index.equals(
        type(frame)(index=range(len(frame))).index
    ):
        frame = frame.reset_index(allow_duplicates=True)

    def first_rows(count: int) -> list[Any]:
        columns = [_pandas_values(column) for _, column in frame.head(count).items()]
        return list(zip(*columns, strict=True))

    return _table(list(frame.columns), len(frame), first_rows)


def _pandas_values(column: Any) -> list[Any]:
    values = _array(column.to_numpy()) if column.dtype.kind == "f" else column.tolist()
    return [None if is_missing else value for value, is_missing in zip(values, column.isna(), strict=True)]


def _polars_frame(frame: Any) -> dict[str, Any]:
    return _table(frame.columns, len(frame), lambda count: frame.head(count).rows())


def _arrow_table(table: Any) -> dict[str, Any]:
    def first_rows(count: int) -> list[Any]:
        return list(zip(*(column.to_pylist() for column in table.slice(0, count).columns), strict=True))

    return _table(table.column_names, table.num_rows, first_rows)


def _array(array: Any) -> Any:
    if array.dtype.names:
        rows = array.reshape(-1)
        return _table(list(array.dtype.names), len(rows), lambda count: rows[:count].tolist())
    if array.size > MOST_VALUES:
        first = sys.modules["numpy"].asanyarray(array.flat[:MOST_VALUES]).ravel()
        cut = f"Only the first {MOST_VALUES:,} of {math.prod(array.shape):,} values are given, in one list."
        return {"shape": array.shape, "cut": cut, "values": _array(first)}
    # `tolist` gives a time as a count of nanoseconds, and a float32 with digits that it never had.
    if array.dtype.kind in "mM":
        return array.astype(str).tolist()
    if array.dtype.kind == "f" and array.dtype.itemsize != 8:
        return array.astype(str).astype(float).tolist()
    return array.tolist()


def _row(names: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    """A join may give several columns one name, and none of them may be lost."""
    row, uses = {}, Counter[str]()
    for name, value in zip(map(str, names), values, strict=True):
        uses[name] += 1
        row[name if uses[name] == 1 else f"{name} ({uses[name]})"] = value
    return row


def _orm_row(value: Any) -> Any:
    """A mapped object of SQLAlchemy's. One that has a text of its own keeps it: that may hide a column on purpose."""
    kind: Any = type(value)
    if kind.__repr__ is not object.__repr__ or kind.__str__ is not object.__str__:
        return value
    mapper = sys.modules["sqlalchemy"].inspect(kind, raiseerr=False)
    if mapper is None:
        return value
    return {column.key: getattr(value, column.key) for column in mapper.column_attrs if not column.deferred}


_KINDS: tuple[tuple[str, str, Callable[[Any], Any]], ...] = (
    ("pandas", "DataFrame", _pandas_frame),
    ("pandas", "Series", lambda series: _pandas_frame(series.to_frame(series.name or "value"))),
    ("pandas", "Index", lambda index: index.tolist()),
    ("pandas.api.extensions", "ExtensionArray", lambda array: array.tolist()),
    ("pandas.api.typing", "NAType", lambda _: None),
    ("pandas.api.typing", "NaTType", lambda _: None),
    ("polars", "DataFrame", _polars_frame),
    ("polars", "Series", lambda series: _polars_frame(series.to_frame())),
    ("pyarrow", "Table", _arrow_table),
    ("numpy", "ndarray", _array),
    ("numpy", "generic", _array),
    ("sqlite3", "Row", lambda row: _row(row.keys(), row)),
    ("sqlalchemy", "Row", lambda row: _row(row._fields, row)),
    ("asyncpg", "Record", lambda row: _row(row.keys(), row.values())),
)
