"""A formula's random terms, such as `(1 + x | site)`, gathered by their grouping factor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from oddsmith.formula import Chain, Formula, Node, Unary, column_names, parse_formula
from oddsmith.formula.parser import parse_sides
from oddsmith.formula.special_terms import split_formula
from oddsmith.formula.syntax import Call, Dot, smooth_calls


class RandomTerm(NamedTuple):
    """What varies between groups: the left side of one bar."""

    node: Chain
    formula: Formula
    # Whether it was written with `||`, so that each column has a variance and no correlations.
    is_independent: bool


class FactorTerms(NamedTuple):
    """One grouping factor, with all of its terms."""

    # The expressions that are crossed to give the groups.
    nodes: tuple[Node, ...]
    terms: list[RandomTerm]

    @property
    def label(self) -> str:
        return ":".join(node.label for node in self.nodes)


@lru_cache(maxsize=32)
def random_terms(formula: str) -> Sequence[FactorTerms]:
    """The grouping factors of a formula. `a/b` stands for `a` and `a:b`."""
    response, factors = parse_sides(formula)[0], dict[frozenset[str], FactorTerms]()
    for node in split_formula(formula).special["random"]:
        assert isinstance(node, Chain)
        left, right = node.children
        _check_left(left)
        own = parse_formula(f"{response.text} ~ {left.text}", lambda _: ())
        if not (own.intercept or own.terms):
            raise left.place.error(
                "A random term needs an intercept or a slope, as in (1 | group)."
            )
        term = RandomTerm(node, own, is_double_bar(node))
        for nodes in _groupings(right):
            if set(column_names(response)) & {name for n in nodes for name in column_names(n)}:
                raise right.place.error("The response cannot give the groups. Name another column.")
            key = frozenset(each.text for each in nodes)
            factors.setdefault(key, FactorTerms(nodes, [])).terms.append(term)
    return list(factors.values())


def is_double_bar(node: Chain) -> bool:
    """The parser reads `||` as R's logical `|`, but keeps its place in the text."""
    return node.place.source.startswith("||", node.place.index)


def written_terms(formula: str) -> list[str]:
    """The random terms, each in its canonical spelling."""
    written = []
    for node in split_formula(formula).special.get("random", ()):
        assert isinstance(node, Chain)
        left, right = node.children
        written.append(f"({left.text} {'||' if is_double_bar(node) else '|'} {right.text})")
    return written


def _check_left(node: Node) -> None:
    for call in smooth_calls(node):
        raise call.place.error("A smooth term cannot vary by group. Use a spline such as ns(x, 2).")
    if isinstance(node, Dot) or (isinstance(node, Call) and node.function == "offset"):
        raise node.place.error(f"{node.text} cannot be in a random term. Name the slopes.")
    for child in node.children:
        _check_left(child)


def _groupings(node: Node) -> list[tuple[Node, ...]]:
    """The grouping factors on the right of a bar, each as the expressions that it crosses."""
    match node:
        case Unary(operator="("):
            return _groupings(node.operand)
        case Chain(rest=((":" | "/", _), *_)) if len({sign for sign, _ in node.rest}) == 1:
            found = _groupings(node.first)
            for operator, operand in node.rest:
                inner = [found[-1] + own for own in _groupings(operand)]
                found = found + inner if operator == "/" else inner
            return found
        case Chain(rest=(("+" | "-" | "*" | "/", _), *_)):
            raise node.place.error(
                "Give each grouping factor its own term, as in (1 | a) + (1 | b). Write a/b if b "
                "is nested in a, and put arithmetic inside I(...)."
            )
    if not any(column_names(node)):
        raise node.place.error("Name the column of groups after the bar, as in (1 | site).")
    return [(node,)]
