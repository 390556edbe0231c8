"""The index of a pandas or Dask frame, stored as columns. It is no variable, so `.` skips it."""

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
