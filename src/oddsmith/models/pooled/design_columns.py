"""The columns that state a study's design, whose missing values a pooled fit never fills in.

An imputed label would put a row in a set, a cluster or a PSU that it was never in. A missing
sampling weight usually means that the row is outside the subsample that the weight is for.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oddsmith.data import Source
from oddsmith.design.frame.clusters import cluster_node
from oddsmith.design.frame.variables import argument_node
from oddsmith.design.survey.specification import checked_survey
from oddsmith.formula import Node, column_names
from oddsmith.formula.special_terms import split_formula


def design_columns(formula: str, source: Source, keywords: Mapping[str, Any]) -> set[str]:
    """Those of the groups, times and weights, given the `keywords` of `om.glm`."""
    special = split_formula(formula).special
    nodes: list[Node | None] = [*special.get("strata", ()), *special.get("absorbed", ())]
    nodes += [term.children[-1] for term in special.get("random", ())]
    nodes.append(cluster_node(keywords.get("cluster"), source))
    nodes += [argument_node(keywords.get(role), source) for role in ("time", "weights")]
    if "survey" in keywords:
        survey = checked_survey(keywords["survey"], keywords)
        nodes += [argument_node(survey.weights, source), *survey.nodes(source)]
    found = (source.find(name) for node in nodes if node for name in column_names(node))
    return {name for name in found if name is not None}
