"""Exact derivatives of a formula's expressions with respect to a column.

No step size suits both log(dose) near zero and a spline in a timestamp, so none is used. At a
corner the slope is the mean of those on either side.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from oddsmith.data import Factor
from oddsmith.formula import Call, Chain, Name, Node, Unary, bases, column_names, operators
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.functions import curves, lists, summaries
from oddsmith.formula.functions.elementwise import SMOOTH
from oddsmith.formula.functions.invocation import Invocation
from oddsmith.formula.functions.registry import FUNCTIONS

# An array with one entry for each row, perhaps for each of several columns; a number if that is
# the same in every row; or None where the expression is flat, apart from any jumps.
Slope = Any

# Functions whose value in a row stays as it is when that row's number changes.
_FLAT = {*summaries.FUNCTIONS, *lists.FUNCTIONS, "is.na", "complete.cases"}
# Any function that is in neither set moves only by steps.
_SMOOTH = {*SMOOTH, *curves.FUNCTIONS}
_SMOOTH |= {"I", "as.numeric", "ifelse", "log", "pmin", "pmax", "np.power", "np.clip"}


class Derivative:
    """Differentiates with respect to one column, which may go by several names."""

    def __init__(self, evaluator: Evaluator, names: Collection[str]) -> None:
        self.evaluator, self.names = evaluator, set(names)
        # Whether an expression so far may jump as the column changes.
        self.jumps = False

    def of(self, node: Node) -> Slope:
        if self.names.isdisjoint(column_names(node)):
            return None
        match node:
            case Name():
                return 1.0
            case Unary(operator="(" | "+" | "-"):
                return self._chain_rule(node.operand, -1.0 if node.operator == "-" else 1.0)
            case Chain():
                return self._of_chain(node)
            case Unary(operator="!" | "~", operand=Call(function="is.na")):
                return None
            case Call() if node.function in _FLAT:
                return None
            case Call() if node.function in _SMOOTH:
                return self._of_call(node)
        self.jumps = True
        return None

    def _numbers(self, node: Node) -> Any:
        return operators.numeric(node, self.evaluator.evaluate(node))

    def _chain_rule(self, inner: Node, outer: Any) -> Slope:
        return _scaled(self.of(inner), outer)

    def _of_chain(self, node: Chain) -> Slope:
        value, slope = self.evaluator.evaluate(node.first), self.of(node.first)
        for operator, operand in node.rest:
            right = self.evaluator.evaluate(operand)
            result = operators.binary(node, operator, value, right)
            operator = operators.R_SPELLING.get(operator, operator)
            if operator in ("+", "-", "*", "/", "^", "%%"):
                a, b, c = (operators.numeric(node, part) for part in (value, right, result))
                by_left, by_right = _partials(operator, a, b, c)
                slope = _sum(_scaled(slope, by_left), self._chain_rule(operand, by_right))
                self.jumps |= operator == "%%"
            else:
                slope, self.jumps = None, True
            value = result
        return slope

    def _of_call(self, node: Call) -> Slope:
        call = Invocation(node, self.evaluator)
        given = call.bind(FUNCTIONS[node.function]).arguments
        given = {name: value for name, value in given.items() if value is not None}
        if node.function in ("I", "as.numeric"):
            return self.of(given["x"])
        if node.function == "ifelse":
            self.of(given["test"])
            yes, no = self.of(given["yes"]), self.of(given["no"])
            if yes is None and no is None:
                return None
            if isinstance(self.evaluator.evaluate(node), Factor):
                self.jumps = True
                return None
            sides = (0.0 if side is None else side for side in (yes, no))
            return np.where(self._numbers(given["test"]) != 0, *sides)
        x = self._numbers(given["x"])
        if node.function in ("pmin", "pmax"):
            ahead = np.sign(x - self._numbers(given["y"])) * (1 if node.function == "pmax" else -1)
            share = (1 + ahead) / 2
            return _sum(
                self._chain_rule(given["x"], share), self._chain_rule(given["y"], 1 - share)
            )
        if node.function == "np.power":
            y = self._numbers(given["y"])
            by_base, by_power = _partials("^", x, y, np.power(x, y))
            return _sum(
                self._chain_rule(given["x"], by_base), self._chain_rule(given["y"], by_power)
            )
        if node.function == "np.clip":
            slope = self.of(given["x"])
            for side, sign, pick in (("a_min", 1, np.maximum), ("a_max", -1, np.minimum)):
                if side in given:
                    bound = self._numbers(given[side])
                    share = (1 + sign * np.sign(x - bound)) / 2
                    slope = _sum(_scaled(slope, share), self._chain_rule(given[side], 1 - share))
                    x = pick(x, bound)
            return slope
        if node.function == "log":
            base = self._numbers(given["base"]) if "base" in given else math.e
            slope = self._chain_rule(given["x"], 1 / (x * np.log(base)))
            if "base" not in given:
                return slope
            by_base = -np.log(x) / (base * np.log(base) ** 2)
            return _sum(slope, self._chain_rule(given["base"], by_base))
        if node.function in SMOOTH:
            return self._chain_rule(given["x"], SMOOTH[node.function][1](x))
        options = {key: call.argument(key, given[key]) for key in given.keys() - {"call", "x"}}
        return self._chain_rule(given["x"], self._of_learned(node, x, options))

    def _of_learned(self, node: Call, x: Any, options: dict[str, Any]) -> Slope:
        lesson: Any = self.evaluator.state.calls.get(node.text)
        intercept = options.get("intercept", False)
        match node.function:
            case "scale" | "center" | "standardize":
                return 1 / lesson[1]
            case "poly" if options.get("raw"):
                powers = range(1, int(options.get("degree", 1)) + 1)
                return np.array([power * x ** (power - 1) for power in powers])
            case "poly":
                return bases.polynomial_slopes(x, **lesson)
            case "ns":
                return bases.natural_splines(x, **lesson, intercept=intercept, nu=1)
            case "bs":
                degree = int(options.get("degree", 3))
                sides = (x, np.nextafter(x, -np.inf))
                slopes = (
                    bases.b_splines(side, **lesson, degree=degree, intercept=intercept, nu=1)
                    for side in sides
                )
                return sum(slopes) / 2
        raise node.place.error(
            f'{node.function}() has no derivative. Use measure="difference" for its effect.'
        )


def _partials(operator: str, a: Any, b: Any, result: Any) -> tuple[Any, Any]:
    """The derivatives of `a operator b` in a and in b."""
    match operator:
        case "*":
            return b, a
        case "/":
            return np.divide(1, b), -np.divide(result, b)
        case "^":
            by_base = np.where(b == 0, 0.0, b * np.power(a, b - 1))
            return by_base, np.where(result == 0, 0.0, result * np.log(a))
        case "%%":
            return 1.0, -np.floor_divide(a, b)
    return 1.0, 1.0 if operator == "+" else -1.0


def _scaled(slope: Slope, factor: Any) -> Slope:
    # A flat piece stays flat inside a function that is infinitely steep there.
    if slope is None:
        return None
    if np.ndim(slope) or np.ndim(factor):
        return np.where((slope == 0) | (factor == 0), 0.0, slope * factor)
    return float(slope * factor)


def _sum(first: Slope, second: Slope) -> Slope:
    return second if first is None else first if second is None else first + second
