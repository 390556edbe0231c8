"""Results with a value for each row are of use only if the caller can tell which row is which."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from oddsmith.data import as_source
from oddsmith.data.conversion import is_instance
from oddsmith.execution.threads import computing, is_computing

F = TypeVar("F", bound=Callable[..., Any])


def require_row_order(fit: Any, results: str, new: object = None) -> None:
    """Refuse results for new data, or else for the fit's, if their rows have no fixed order.

    The library's own calls pass, since they pair the results with the rows that the fit holds.
    """
    if is_computing():
        return
    if new is None and fit.data is not None:
        fit.data[0].source.require_fixed_order(results)
    elif _is_query(new):
        as_source(new).require_fixed_order(results)


def for_each_row(results: str) -> Callable[[F], F]:
    """`computing`, after `require_row_order`, for a method whose results are for the fit's rows."""

    def decorate(method: F) -> F:
        @wraps(method)
        def checked(fit: Any, *arguments: Any, **options: Any) -> Any:
            require_row_order(fit, results)
            with computing():
                return method(fit, *arguments, **options)

        return checked  # type: ignore[return-value]

    return decorate


def _is_query(data: object) -> bool:
    kinds = ("polars", "LazyFrame"), ("dask.dataframe", "DataFrame")
    return any(is_instance(data, *kind) for kind in kinds)
