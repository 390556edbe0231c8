"""A pooled fit keeps the members of the kind that it pools, so its class is made from both."""

from functools import cache
from typing import TypeVar

T = TypeVar("T")


@cache
def combined(pooled: type[T], kind: type) -> type[T]:
    """The subclass of both, in which `pooled` takes precedence."""
    if issubclass(pooled, kind):
        return pooled
    members = {"__module__": pooled.__module__, "__doc__": pooled.__doc__}
    return type(pooled.__name__, (pooled, kind), members)
