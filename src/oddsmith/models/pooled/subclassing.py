"""A pooled fit keeps the members of the kind that it pools, so its class is made from both."""

from typing import TypeVar

T = TypeVar("T")

_CLASSES: dict[tuple[type, type], type] = {}


def combined(pooled: type[T], kind: type) -> type[T]:
    """The subclass of both, in which `pooled` takes precedence."""
    if issubclass(pooled, kind):
        return pooled
    members = {"__module__": pooled.__module__, "__doc__": pooled.__doc__}
    if (pooled, kind) not in _CLASSES:
        _CLASSES[pooled, kind] = type(pooled.__name__, (pooled, kind), members)
    return _CLASSES[pooled, kind]
