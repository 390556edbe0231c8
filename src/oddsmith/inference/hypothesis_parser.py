"""Hypotheses written as equations, such as ``race[black] = 2*race[other]``."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers
from oddsmith.core.hypothesis import Hypothesis
from oddsmith.errors import OddsmithError

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?(?![\w.\[:])")
_SYMBOL = re.compile(r"==|[-+*/^=(),;<>!]")
_CALL = re.compile(r"[\w.]+(?=\s*\()")
_NAME_GOES_ON = re.compile(r"[\w.\[(:]")
_EXAMPLE = "Write equations such as 'a = 2*b' or 'a = 0, b + c = 1'."

# The positions of the coefficients that a name stands for: one, or all of a term's.
Lookup = Callable[[str], Integers]


def read_hypothesis(
    text: str, names: Sequence[str], lookup: Lookup, magnitude: Floats
) -> Hypothesis:
    """The hypothesis that equations state. An expression with no `=` is set equal to 0."""
    if len(text) > limits.FORMULA_LENGTH:
        raise OddsmithError(f"A hypothesis may have at most {limits.FORMULA_LENGTH:,} characters.")
    parser = _HypothesisParser(text, list(tokens(text, names)), lookup, len(magnitude))
    parser.read()
    zeros = np.unique(np.array(parser.zeros, np.intp))
    sizes = np.where(magnitude > 0, magnitude, 1.0)
    kept: list[Floats] = []
    # Each equation made orthogonal to the earlier ones, with its constant last.
    reduced: list[Floats] = []
    for form in parser.forms:
        if not form[:-1].any():
            raise OddsmithError(f"An equation of {text!r} involves no coefficient. {_EXAMPLE}")
        if not np.isfinite(form).all():
            raise OddsmithError(f"A number in the hypothesis {text!r} is too large.")
        rest = form / np.append(sizes, 1) / np.abs(form[:-1] / sizes).max()
        rest[zeros], size = 0, abs(rest[-1])
        for earlier in reduced:
            part = earlier * (earlier[:-1] @ rest[:-1])
            rest, size = rest - part, size + abs(part[-1])
        if (length := np.linalg.norm(rest[:-1])) > 1e-12:
            kept.append(form)
            reduced.append(rest / length)
        elif abs(rest[-1]) > 1e-9 * size:
            raise OddsmithError(f"The equations of {text!r} contradict one another.")
    forms = np.reshape(kept, (len(kept), len(sizes) + 1))
    return Hypothesis(zeros, forms[:, :-1], 0.0 - forms[:, -1])


def tokens(
    text: str, names: Sequence[str], functions: Container[str] = ()
) -> Iterator[tuple[str, str]]:
    """Each token's kind, which for a symbol is itself, and its text."""
    # A level can hold any character, so a name that is spelled exactly is taken whole.
    spelled = sorted((name for name in names if name in text), key=len, reverse=True)
    if text.strip() in spelled:
        yield "name", text.strip()
        return
    at = 0
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        number = _NUMBER.match(text, at)
        fitting = (name for name in [*spelled, "(Intercept)"] if text.startswith(name, at))
        name = next((n for n in fitting if not _NAME_GOES_ON.match(text, at + len(n))), "")
        if number and len(number[0]) >= len(name):
            kind, word = "number", number[0]
        elif not name and (symbol := _SYMBOL.match(text, at)):
            kind, word = symbol[0][0], symbol[0]
        elif not name and (call := _CALL.match(text, at)) and call[0] in functions:
            kind, word = "function", call[0]
        else:
            kind, word = "name", name or _loose_name(text, at)
        yield kind, word
        at += len(word)


def _loose_name(text: str, start: int) -> str:
    """The text up to the first space or operator outside brackets and backticks."""
    depth, quoted = 0, False
    for at in range(start, len(text)):
        character = text[at]
        quoted ^= character == "`"
        if quoted:
            continue
        if character in "([":
            depth += 1
        elif depth:
            depth -= character in ")]"
        elif character.isspace() or _SYMBOL.match(character):
            return text[start:at]
    return text[start:]


class _HypothesisParser:
    """Recursive descent. A value is a linear form: a weight on each coefficient, and a constant."""

    def __init__(self, text: str, tokens: list[tuple[str, str]], lookup: Lookup, size: int) -> None:
        self.text, self.lookup, self.size = text, lookup, size
        self.tokens = [("end", ""), *reversed(tokens)]
        self.zeros: list[int] = []
        self.forms: list[Floats] = []

    def read(self) -> None:
        while True:
            if not self._whole_term():
                sides = [self._sum(0)]
                while self._take("="):
                    sides.append(self._sum(0))
                self.forms += [side - sides[-1] for side in sides[:-1]] or sides
            if self.tokens[-1][0] == "end":
                return
            if not self._take(",", ";"):
                raise self._unexpected()

    def _whole_term(self) -> bool:
        """Take `name` or `name = 0`, if that is the whole equation."""
        ahead = self.tokens[:-5:-1]
        length = 3 if [word for _, word in ahead[1:3]] in (["=", "0"], ["==", "0"]) else 1
        if ahead[0][0] != "name" or ahead[length][0] not in (",", ";", "end"):
            return False
        self.zeros += self.lookup(ahead[0][1]).tolist()
        del self.tokens[-length:]
        return True

    def _take(self, *kinds: str) -> str:
        return self.tokens.pop()[1] if self.tokens[-1][0] in kinds else ""

    def _sum(self, depth: int) -> Floats:
        form = self._product(depth)
        while self.tokens[-1][0] in ("+", "-"):
            form = form + self._product(depth)
        return form

    def _product(self, depth: int) -> Floats:
        form = self._signed(depth)
        while operator := self._take("*", "/"):
            other = self._signed(depth)
            if operator == "*" and not form[:-1].any():
                form, other = other, form
            if other[:-1].any():
                raise OddsmithError(
                    f"The hypothesis {self.text!r} is not linear: coefficients can be multiplied "
                    "and divided only by numbers. Write 'a = 2*b' in place of 'a/b = 2'."
                )
            if operator == "/" and not other[-1]:
                raise OddsmithError(f"The hypothesis {self.text!r} divides by zero.")
            form = form * other[-1] if operator == "*" else form / other[-1]
        return form

    def _signed(self, depth: int) -> Floats:
        sign, form = 1, np.zeros(self.size + 1)
        while symbol := self._take("+", "-"):
            sign = -sign if symbol == "-" else sign
        if word := self._take("number"):
            form[-1] = float(word)
        elif word := self._take("name"):
            if len(columns := self.lookup(word)) > 1:
                raise OddsmithError(
                    f"The term {word!r} has {len(columns)} coefficients. Test it alone, as in "
                    f"test({word!r}), or name one of them as the coefficient table does."
                )
            form[columns] = 1
        elif depth < limits.FORMULA_NESTING and self._take("("):
            form = self._sum(depth + 1)
            if not self._take(")"):
                raise self._unexpected()
        else:
            raise self._unexpected()
        return sign * form

    def _unexpected(self) -> OddsmithError:
        word = self.tokens[-1][1]
        what = f"has an unexpected {word!r}" if word else "ends too soon"
        return OddsmithError(f"The hypothesis {self.text!r} {what}. {_EXAMPLE}")
