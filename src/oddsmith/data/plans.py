"""Whether a query gives its rows in the same order on every run, judged from its plan.

Running it twice would not tell: a join may well give one order twice and then another.
"""

from typing import Any


def polars_order_is_fixed(query: Any) -> bool:
    """For a `LazyFrame`. Only the plan's visitor shows whether a join maintains its order."""
    try:
        return _is_fixed(query._ldf.visit(), query)
    except (AttributeError, LookupError):  # a Polars whose plans are laid out otherwise
        return False


def _is_fixed(plan: Any, query: Any) -> bool:
    try:
        step = plan.view_current_node()
    except NotImplementedError:  # a function of the user's, or a scan of bytes
        step = None
    match type(step).__name__:
        case "Sort":
            if _has_no_ties(step, plan, query):
                return True
            maintains_order = step.sort_options[0]
        case "Join":
            maintains_order = step.options[5] != "none" or step.options[0][0] == "AsOf"
        case "Distinct":
            maintains_order = step.options[2]
        case _:
            maintains_order = getattr(step, "maintain_order", True)
    if not maintains_order:
        return False
    inputs = plan.get_inputs()
    if type(step).__name__ == "Join" and _follows_left(step):
        inputs = inputs[:1]
    for node in inputs:
        plan.set_node(node)
        if not _is_fixed(plan, query):
            return False
    return True


def _follows_left(join: Any) -> bool:
    """As in a look-up: the right side, often a `group_by`, then only supplies values."""
    return join.options[0] in ("Left", "Inner", "Semi", "Anti") and join.options[5] == "left"


def _has_no_ties(sort: Any, plan: Any, query: Any) -> bool:
    import polars as pl

    columns, keys = query.collect_schema().names(), sort.by_column
    is_column = (type(plan.view_expression(key.node)).__name__ == "Column" for key in keys)
    if not all(is_column) or not all(key.output_name in columns for key in keys):
        return False
    values = pl.struct(pl.nth([columns.index(key.output_name) for key in keys]))
    return bool(query.select(values.n_unique() == pl.len()).collect().item())


def dask_order_is_fixed(frame: Any) -> bool:
    """For a Dask frame. A shuffle puts each partition's rows together as they happen to arrive."""
    steps = (type(step).__name__ for step in frame.optimize(fuse=False).expr.walk())
    return not any(name == "DiskShuffle" or "P2P" in name for name in steps)
