"""Exact derivatives of a formula's expressions with respect to a column.

No finite-difference step suits both log(dose) near zero and a spline in a timestamp. At a kink,
the derivative is the mean of the two one-sided derivatives.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from oddsmith.data import Factor
from oddsmith.formula import Call, Chain, Name, Node, Unary, bases, column_names, operators
from oddsmith.formula.cubic_splines import NaturalSplines
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.functions import curves, lists, summaries
from oddsmith.formula.functions.elementwise import SMOOTH
from oddsmith.formula.functions.invocation import Invocation
from oddsmith.formula.functions.registry import FUNCTIONS

# An array with one entry for each row, perhaps for each of several columns; a number if that is
# the same in every row; or None where the expression is piecewise constant.
Slope = Any

# Functions whose result in a row does not change with the number in that row.
_CONSTANT = {*summaries.FUNCTIONS, *lists.FUNCTIONS, "is.na", "complete.cases"}
# Any function that is in neither set is a step function.
_SMOOTH = {*SMOOTH, *curves.FUNCTIONS, "s"}
_SMOOTH |= {"I", "as.numeric", "ifelse", "pmin", "pmax", "np.power", "np.clip"}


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
            case Call() if node.function in _CONSTANT:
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
                by_left, by_right = partials(operator, a, b, c)
                slope = _sum(_scaled(slope, by_left), self._chain_rule(operand, by_right))
                self.jumps |= operator == "%%"
            else:
                slope, self.jumps = None, True
            value = result
        return slope

    def _of_call(self, node: Call) -> Slope:
        call = Invocation(node, self.evaluator)
        bound = call.bind(FUNCTIONS[node.function]).arguments
        given = {name: value for name, value in bound.items() if value is not None}
        if node.function in ("I", "as.numeric"):
            return self.of(given["x"])
        if node.function == "ifelse":
            return self._of_ifelse(node, given["test"], given["yes"], given["no"])
        x, slope = self._numbers(given["x"]), self.of(given["x"])
        match node.function:
            case "pmin" | "pmax" | "np.clip":
                limits = {"y": 1 if node.function == "pmax" else -1, "a_min": 1, "a_max": -1}
                for name in filter(given.__contains__, limits):
                    limit = self._numbers(given[name])
                    share = (1 + limits[name] * np.sign(x - limit)) / 2
                    slope = _sum(_scaled(slope, share), self._chain_rule(given[name], 1 - share))
                    x = (np.maximum if limits[name] > 0 else np.minimum)(x, limit)
                return slope
            case "np.power":
                y = self._numbers(given["y"])
                by_base, by_power = partials("^", x, y, np.power(x, y))
                return _sum(_scaled(slope, by_base), self._chain_rule(given["y"], by_power))
            case "log" if "base" in given:
                base = self._numbers(given["base"])
                by_x, by_base = 1 / (x * np.log(base)), -np.log(x) / (base * np.log(base) ** 2)
                return _sum(_scaled(slope, by_x), self._chain_rule(given["base"], by_base))
            case "s":
                state = self.evaluator.state.calls[node.text]
                return _scaled(slope, NaturalSplines(state["knots"], state["values"]).slopes(x))
            case name if name in SMOOTH:
                return _scaled(slope, SMOOTH[name][1](x))
        options = {key: call.argument(key, given[key]) for key in given.keys() - {"call", "x"}}
        return _scaled(slope, self._of_transform(node, x, options))

    def _of_ifelse(self, node: Call, test: Node, *choices: Node) -> Slope:
        self.of(test)  # to record its jumps
        slopes = list(map(self.of, choices))
        if all(slope is None for slope in slopes):
            return None
        if isinstance(self.evaluator.evaluate(node), Factor):
            self.jumps = True
            return None
        return np.where(self._numbers(test) != 0, *(0.0 if s is None else s for s in slopes))

    def _of_transform(self, node: Call, x: Any, options: dict[str, Any]) -> Slope:
        state: Any = self.evaluator.state.calls.get(node.text)
        intercept = options.get("intercept", False)
        match node.function:
            case "scale" | "center" | "standardize":
                return 1 / state[1]
            case "poly" if options.get("raw"):
                powers = range(1, int(options.get("degree", 1)) + 1)
                return np.array([power * x ** (power - 1) for power in powers])
            case "poly":
                return bases.polynomial_slopes(x, **state)
            case "ns":
                return bases.natural_splines(x, **state, intercept=intercept, nu=1)
            case "bs":
                shape = state | {"degree": int(options.get("degree", 3)), "intercept": intercept}
                sides = (x, np.nextafter(x, -np.inf))
                return sum(bases.b_splines(side, **shape, nu=1) for side in sides) / 2
        raise node.place.error(
            f'{node.function}() has no derivative. Use measure="difference" for its effect.'
        )


def partials(operator: str, a: Any, b: Any, result: Any) -> tuple[Any, Any]:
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
    # A zero derivative stays zero inside a function whose own derivative is infinite there.
    if slope is None:
        return None
    if np.ndim(slope) or np.ndim(factor):
        return np.where((slope == 0) | (factor == 0), 0.0, slope * factor)
    return float(slope * factor)


def _sum(first: Slope, second: Slope) -> Slope:
    return second if first is None else first if second is None else first + second
