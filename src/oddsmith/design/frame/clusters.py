"""Which rows belong together, for a clustered covariance."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor, Numbers, Source, as_column
from oddsmith.data.chunked import row_hashes, value_hashes
from oddsmith.design.frame.variables import FrameVariable, argument_node, read_variable
from oddsmith.errors import Advice, DataError
from oddsmith.formula import Call, Chain, Name, Node, Unary, column_names
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.functions.factors import FUNCTIONS as FACTOR_FUNCTIONS
from oddsmith.formula.functions.registry import STATEFUL
from oddsmith.formula.values import Variable, distinct_values, missing_rows, used_levels


@dataclass(frozen=True, eq=False)
class Clusters:
    """The cluster of each row used, numbered from 0."""

    # The column or expression that gave them.
    name: str
    codes: Integers
    count: int

    @classmethod
    def uncounted(cls, name: str) -> Clusters:
        """The clusters of streamed rows, which are known only by the keys in the blocks."""
        return cls(name, np.zeros(0, np.intp), 0)


def read_cluster(value: object, source: Source) -> FrameVariable:
    """The labels that `cluster=` gives, for all the rows."""
    if (node := argument_node(value, source)) is not None:
        return _labels(node, source)
    listed = value if isinstance(value, list | tuple) and len(value) < len(source) else ()
    if listed and all(isinstance(name, str) and source.find(name) for name in listed):
        raise _one_way_only(f"the list {value!r}")
    column = as_column(value, "cluster")
    source.check_aligned(value, len(column), "cluster")
    return FrameVariable("cluster", column, {"cluster": column})


def _labels(node: Node, source: Source) -> FrameVariable:
    if isinstance(node, Name):
        column = source.labels(node.name)
        return FrameVariable(node.name, column, {node.name: column})
    if (groupings := _groupings(node)) != [node]:
        parts = [_labels(grouping, source) for grouping in groupings]
        return _crossed(node.label, parts) if len(parts) > 1 else parts[0]
    if isinstance(node, Chain):
        operator = node.rest[0][0]
        # Arithmetic on two sets of labels would merge unrelated groups.
        n_groupings = sum(any(column_names(child)) for child in node.children)
        if operator in ("+", "-", "*", "/") and n_groupings > 1:
            raise _one_way_only(repr(node.label))
    return read_variable(Evaluator(source), node)


def _one_way_only(given: str) -> DataError:
    return DataError(
        f"Two-way clustering is not offered, so the clusters cannot be {given}. Name one column, "
        "or write a:b for a cluster in each combination of a and b."
    )


def _crossed(name: str, parts: list[FrameVariable]) -> FrameVariable:
    """A label for each combination, missing where any part is."""
    key: Floats = np.zeros(len(parts[0].variable))
    for part in parts:
        missing = missing_rows(part.variable)
        rows = np.arange(len(key)) if missing is None else np.flatnonzero(~missing)
        own = np.full(len(key), np.nan)
        own[rows], count = _numbered(part.name, part.variable.take(rows))
        key = key * count + own
        known = ~np.isnan(key)
        key[known] = np.unique(key[known], return_inverse=True)[1]
    return FrameVariable(
        name, Numbers(key), {n: c for part in parts for n, c in part.columns.items()}
    )


def _numbered(name: str, labels: Variable) -> tuple[Integers, int]:
    if isinstance(labels, Factor):
        labels = used_levels(labels)
        return labels.codes.astype("intp"), len(labels.levels)
    if isinstance(labels, Numbers) and abs(labels.values).max(initial=0) < 2**53:
        distinct, codes = distinct_values(labels.values)
        return codes.astype("intp"), len(distinct)
    raise _invalid_labels(name)


def _invalid_labels(name: str) -> DataError:
    return DataError(f"The values of {name!r} cannot name clusters. Convert them to text.")


def clusters_of(item: FrameVariable, used_rows: Integers | None, source: Source) -> Clusters:
    """Number the clusters of the rows used."""
    codes, count = _numbered(item.name, _in_rows_used(item, used_rows, source))
    require_several(item.name, count)
    return Clusters(item.name, codes, count)


def require_several(name: str, count: int) -> None:
    """Refuse a grouping that has nothing to compare."""
    if count < 2:
        raise DataError(
            f"{name!r} has a single cluster in the rows used, and a clustered covariance "
            "comes from the differences between clusters. Use a finer grouping, or none."
        )


def _in_rows_used(item: FrameVariable, used_rows: Integers | None, source: Source) -> Variable:
    labels = item.variable if used_rows is None else item.variable.take(used_rows)
    if (missing := missing_rows(labels)) is not None:
        row = int(missing.argmax() if used_rows is None else used_rows[missing.argmax()])
        raise DataError(
            Advice(
                f"{item.name!r} is missing in {source.where(row)}, which the fit used. Give "
                "cluster= to om.glm, which leaves such rows out.",
                cluster=None,
            )
        )
    return labels


def cluster_keys(
    node: Node, chunk: Source, used_rows: Integers | None, texts: Collection[str]
) -> Any:
    """For each row used of a chunk, a key that its cluster has in every chunk.

    `texts` are the columns that hold text in some chunk, though this one may show only numerals.
    """
    keys = []
    for grouping in _groupings(node):
        if _depends_on_other_rows(grouping):
            raise DataError(
                f"With data this large, the clusters cannot be {grouping.label!r}, which depends "
                "on all the rows. Put the labels in a column."
            )
        item = _labels(grouping, chunk)
        if isinstance(grouping, Name) and grouping.name in texts:
            item = replace(item, variable=chunk.group_labels(grouping.name))
        if isinstance(labels := _in_rows_used(item, used_rows, chunk), Factor):
            keys.append(value_hashes(labels))
        elif isinstance(labels, Numbers) and abs(labels.values).max() < 2**53:
            keys.append(value_hashes(Numbers(labels.values + 0.0)))  # which turns −0 into 0
        else:
            raise _invalid_labels(item.name)
    return row_hashes(keys)


def _groupings(node: Node) -> list[Node]:
    """The expressions that are crossed."""
    if isinstance(node, Unary) and node.operator == "(":
        return _groupings(node.operand)
    if isinstance(node, Chain) and node.rest[0][0] == ":":
        return [grouping for child in node.children for grouping in _groupings(child)]
    return [node]


def _depends_on_other_rows(node: Node) -> bool:
    if isinstance(node, Call):
        # The position of a level depends on which other levels there are.
        is_position = node.function in ("as.integer", "as.numeric") and any(
            isinstance(arg, Call) and arg.function in FACTOR_FUNCTIONS for arg in node.children
        )
        if is_position or node.function in STATEFUL:
            return True
    return any(map(_depends_on_other_rows, node.children))
