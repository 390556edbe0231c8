"""The missing-indicator method: what stands in for a missing value, and which term marks it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Mask
from oddsmith.data import Factor, Numbers
from oddsmith.formula import Call, Chain, Literal, Name, Node, Unary
from oddsmith.formula.functions import curves, elementwise, smooths, summaries
from oddsmith.formula.values import Basis, Variable

MISSING_LEVEL = "(missing)"
_CURVES = {*curves.FUNCTIONS, *smooths.FUNCTIONS}
# Functions whose value is missing exactly where their argument's is.
_PROPAGATING = {*_CURVES, *elementwise.FUNCTIONS}


def filled(variable: Variable, rows: Mask, fill: Sequence[float]) -> Variable:
    """The variable with `fill` in these rows of its columns, or if a factor with a level there."""
    if isinstance(variable, Basis):
        return Basis(np.where(rows, np.array(fill)[:, None], variable.values))
    if not isinstance(variable, Factor):
        return Numbers(np.where(rows, fill[0], variable.values))
    levels = tuple(dict.fromkeys([*variable.levels, MISSING_LEVEL]))
    codes = variable.codes.astype(np.min_scalar_type(-len(levels) - 1))
    codes[rows] = levels.index(MISSING_LEVEL)
    return replace(variable, codes=codes, levels=levels)


def indicator_of(node: Node) -> Call:
    """`is.na(x)`, for the simplest `x` that is missing where the expression is.

    So x, I(x^2) and ns(log(x), 3) share one indicator.
    """
    while len(varying := _varying_children(node)) == 1:
        node = varying[0]
    return Call(node.place, "is.na", ((None, node),))


def _varying_children(node: Node) -> list[Node]:
    """The different operands that can make an expression missing, or none if it is not so plain."""
    if isinstance(node, Call) and node.function in _CURVES:
        return [node.first]
    is_plain = isinstance(node, Call) and node.function in _PROPAGATING
    if not (is_plain or isinstance(node, Unary | Chain)):
        return []
    return list({child.text: child for child in node.children if _varies(child)}.values())


def _varies(node: Node) -> bool:
    is_summary = isinstance(node, Call) and node.function in summaries.FUNCTIONS
    if is_summary or isinstance(node, Literal):
        return False
    return isinstance(node, Name) or any(map(_varies, node.children))
