"""What pandas records when it stores a frame: its index, which `.` skips, and its categoricals."""

import json
import re

# What pandas and Dask call an index with no name in Parquet and Arrow.
_PLACEHOLDER = re.compile(r"__index_level_\d+__|__null_dask_index__")
# What pandas and Polars call one when they read it back from a CSV file.
_UNNAMED = re.compile(r"(Unnamed: 0(\.\d+)*)?")


def is_placeholder(name: str) -> bool:
    """Whether the name is one that a library made up for an index."""
    return _PLACEHOLDER.fullmatch(name) is not None


def is_unnamed_index(name: str) -> bool:
    """Whether the name alone shows that the column was an index."""
    return is_placeholder(name) or _UNNAMED.fullmatch(name) is not None


def pandas_index(metadata: str | bytes | None) -> frozenset[str]:
    """The columns that pandas's metadata list as the index."""
    try:
        return frozenset(c for c in json.loads(metadata or "")["index_columns"] if type(c) is str)
    except (ValueError, LookupError, TypeError):
        return frozenset()


def pandas_categoricals(metadata: str | bytes | None) -> dict[str, bool]:
    """For each column that pandas describes as categorical, whether it is ordered."""
    try:
        return {
            str(column.get("field_name", column["name"])): bool(column["metadata"]["ordered"])
            for column in json.loads(metadata or "")["columns"]
            if column["pandas_type"] == "categorical"
        }
    except (ValueError, LookupError, TypeError):
        return {}
