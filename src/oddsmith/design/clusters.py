"""Which rows belong together, for a clustered covariance."""

from __future__ import annotations

from dataclasses import dataclass

from oddsmith.arrays import Integers
from oddsmith.data import Factor, Numbers, Source, as_column
from oddsmith.design.expressions import Evaluator
from oddsmith.design.recipe import argument_node, input_of
from oddsmith.design.rows import Input
from oddsmith.design.values import distinct_values, missing_rows, used_levels
from oddsmith.errors import DataError
from oddsmith.formula import Name


@dataclass(frozen=True, eq=False)
class Clusters:
    """The cluster of each row used, numbered from 0."""

    # The column or expression that gave them.
    name: str
    codes: Integers
    count: int


def cluster_input(value: object, source: Source) -> Input:
    """The labels that `cluster=` gives, for all the rows."""
    node = argument_node(value, source)
    if isinstance(node, Name):
        column = source.labels(node.name)
        return Input(node.name, column, {node.name: column})
    if node is not None:
        return input_of(Evaluator(source), node)
    column = as_column(value, "cluster")
    source.check_beside(value, len(column), "cluster")
    return Input("cluster", column, {"cluster": column})


def clusters_of(item: Input, kept: Integers | None, source: Source) -> Clusters:
    """Number the clusters of the rows used."""
    labels = item.variable if kept is None else item.variable.take(kept)
    if (missing := missing_rows(labels)) is not None:
        row = int(missing.argmax() if kept is None else kept[missing.argmax()])
        raise DataError(
            f"{item.name!r} is missing in {source.where(row)}, which the fit used. Give cluster= "
            "to om.glm, which leaves such rows out."
        )
    if isinstance(labels, Factor):
        labels = used_levels(labels)
        codes, count = labels.codes, len(labels.levels)
    elif isinstance(labels, Numbers) and abs(labels.values).max() < 2**53:
        distinct, codes = distinct_values(labels.values)
        count = len(distinct)
    else:
        raise DataError(f"The values of {item.name!r} cannot name clusters. Convert them to text.")
    if count < 2:
        raise DataError(
            f"{item.name!r} has a single cluster in the rows used, and a clustered covariance "
            "comes from the differences between clusters. Use a finer grouping, or none."
        )
    return Clusters(item.name, codes.astype("intp"), count)
