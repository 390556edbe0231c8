"""Work on a long run of items, a few at a time here or spread over a cluster. Knows no data."""

import sys
from typing import Any

from oddsmith.streams.base import Stream
from oddsmith.streams.budget import Budget

__all__ = ["Budget", "Stream", "current_client"]


def current_client() -> Any:
    """The Dask client that the user has started, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        client = sys.modules["distributed"].default_client()
    except ValueError:
        return None
    return client if client.status == "running" and not client.asynchronous else None
