"""A robust covariance's description and degrees of freedom, as a saved model holds them."""

from __future__ import annotations

from typing import Any, get_args

import numpy as np

from oddsmith.core.record import Reason, Robust
from oddsmith.inference.degrees_of_freedom import BetweenClusters, DegreesOfFreedom, Satterthwaite

_ARRAYS = ("model_root", "roots", "sizes", "known")


def dump_robust(robust: Robust) -> dict[str, Any]:
    """As JSON. Satterthwaite's degrees of freedom need each cluster's information matrix."""
    degrees = robust.degrees_of_freedom and robust.degrees_of_freedom.without_rows()
    saved: dict[str, Any] | None = None if degrees is None else {"overall": degrees.overall}
    if saved and isinstance(degrees, Satterthwaite):
        arrays = {name: getattr(degrees, name) for name in _ARRAYS}
        saved |= {name: array.tolist() for name, array in arrays.items() if array is not None}
    return vars(robust) | {"degrees_of_freedom": saved}


def load_robust(saved: dict[str, Any], size: int) -> Robust:
    """The reverse, for a model of `size` coefficients. Raises ValueError if it cannot be one."""
    if saved["reason"] not in (None, *get_args(Reason)):
        raise ValueError("reason")
    counts = int(saved["n_clusters"]), int(saved["exact_rows"])
    own = saved["degrees_of_freedom"]
    degrees = None if own is None else _load_degrees(own, size)
    return Robust(str(saved["kind"]), str(saved["cluster"]), *counts, saved["reason"], degrees)


def _load_degrees(saved: dict[str, Any], size: int) -> DegreesOfFreedom:
    if not float(overall := int(saved["overall"])) > 0:
        raise ValueError("degrees of freedom")
    if "roots" not in saved:
        return BetweenClusters(overall)
    arrays = {name: np.array(saved[name], float) for name in _ARRAYS if name in saved}
    count, rank, width = arrays["roots"].shape
    shapes = (size, width), (count, rank, width), (count,), (size,)
    for name, shape in zip(_ARRAYS, shapes, strict=True):
        if name in arrays and not (arrays[name].shape == shape and np.isfinite(arrays[name]).all()):
            raise ValueError(name)
    if not np.square(arrays["roots"]).sum(axis=2).max() < 1:
        raise ValueError("leverage")
    return Satterthwaite(overall, **arrays)
