"""The text of a log-linear model: a formula, or a generating class such as [AB][AC]."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from oddsmith.contingency.count_detection import COUNT_NAMES
from oddsmith.contingency.reading import variable_name
from oddsmith.data import Source
from oddsmith.data.pandas_metadata import is_unnamed_index
from oddsmith.errors import FormulaError, listing
from oddsmith.formula import Name, Node, column_names, parse_expression, parse_formula, quote

_NAME = r"`(?:[^`\\]|\\.)*`"
_BRACKET = re.compile(rf"[\s,+]*\[((?:{_NAME}|[^\[\]`])*)\]\s*")
_PIECE = re.compile(rf"(?:{_NAME}|[^,:*`])+")
_WORD = re.compile(rf"{_NAME}|[^\s`]+")
_LEFT = re.compile(rf"((?:{_NAME}|[^~`])*)~")


class Specification(NamedTuple):
    """What a model's text says."""

    # The expression for the counts, if there is one before a `~`.
    counts: str | None
    variables: dict[str, Node]
    terms: list[set[str]]


def specify(model: str, source: Source, frequency: object) -> Specification:
    """Read a model. Neither `.` nor an initial ever stands for the column of counts."""
    sides = _LEFT.match(model)
    left, right = (sides[1].strip(), model[sides.end() :]) if sides else ("", model)
    counts = parse_expression(left) if left else None
    taken = [*(column_names(counts) if counts else ()), *[frequency] * isinstance(frequency, str)]
    found = {source.find(str(name)) for name in taken}
    others = [name for name in source.names if name not in found and not is_unnamed_index(name)]
    if counts is None and frequency is None:
        others = [n for n in others if n.casefold() not in COUNT_NAMES or not len(source)]
    if right.lstrip().startswith("["):
        model = f"{left} ~ {' + '.join(_terms(right, source, others))}"
    elif not sides:
        model = f"~ {model}"
    formula = parse_formula(model if left else f"1 {model.lstrip()}", lambda _: others, source.find)
    if formula.offsets:
        raise formula.offsets[0].place.error("A table has no offset. For rates, use om.glm.")
    names = [variable_name(node, source) for node in formula.variables]
    variables: dict[str, Node] = {}
    for position in sorted(set().union(*formula.terms)):
        name, node = names[position], formula.variables[position]
        # In `factor(a, levels=…) + a:b`, both are one variable, which takes the stated order.
        if name not in variables or isinstance(variables[name], Name):
            variables[name] = node
    if not variables:
        raise FormulaError("The model names no variable. Write it as in 'n ~ a + b' or '[A][B]'.")
    terms = [{names[position] for position in term} for term in formula.terms]
    return Specification(left or None, variables, terms)


def _terms(text: str, source: Source, candidates: list[str]) -> Iterator[str]:
    """Each bracket as a term of a formula."""
    at = 0
    while at < len(text):
        bracket = _BRACKET.match(text, at)
        pieces = _PIECE.findall(bracket[1]) if bracket else []
        names = [name for piece in pieces for name in _names(piece.strip(), source, candidates)]
        if not bracket or not names:
            raise FormulaError(
                f"Cannot read {text[at:].strip()[:40]!r} as part of a generating class. Put the "
                "variables of each margin in brackets, as in [AB][C] or [age, sex][region]."
            )
        yield ":".join(map(quote, names))
        at = bracket.end()


def _names(piece: str, source: Source, candidates: list[str]) -> Iterator[str]:
    """The columns that some text stands for. A whole name comes before any reading as letters."""
    for word in [piece] if source.find(piece) else _WORD.findall(piece):
        if word.startswith("`"):
            yield from column_names(parse_expression(word))
        elif source.find(word) or not (word.isupper() or all(map(source.find, word))):
            yield source.resolve(word)
        else:
            yield from (_by_initial(letter, word, source, candidates) for letter in word)


def _by_initial(letter: str, word: str, source: Source, candidates: list[str]) -> str:
    if (exact := source.find(letter)) in candidates:
        return str(exact)
    matches = [name for name in candidates if name[:1].upper() == letter]
    if len(matches) != 1:
        problem = f"could be {listing(matches)}" if matches else "begins no variable's name"
        raise FormulaError(
            f"In [{word}], the letter {letter} {problem}. Write whole names, as in "
            f"[{', '.join(candidates[:2])}]. The variables are {listing(candidates, 20)}."
        )
    return matches[0]
