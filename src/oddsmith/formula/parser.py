"""Text to a syntax tree, by precedence climbing with R's precedences."""

import re
from functools import lru_cache
from typing import NamedTuple

from oddsmith import limits
from oddsmith.errors import FormulaError
from oddsmith.formula.syntax import (
    CONSTANTS,
    NAME_PATTERN,
    Call,
    Chain,
    Dot,
    Literal,
    Name,
    Node,
    Place,
    Unary,
)

_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<name>{NAME_PATTERN})
    | (?P<quoted>`(?:[^`\\]|\\.)*`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<operator>\*\*|%in%|%%|%/%|[<>=!]=|[-+*/:^~(),=<>!&|\[\]])
    | (?P<end>\Z)
    | (?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)
_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "^": 10,
}
_PREFIX_PRECEDENCE = {"!": 3, "-": 9, "+": 9}


class _Token(NamedTuple):
    kind: str  # the group that matched, or the operator itself
    text: str
    start: int


def parse_sides(text: str) -> tuple[Node, Node]:
    """The trees on the two sides of a formula's `~`."""
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    return _parse_sides(text)


@lru_cache(maxsize=32)  # simulations fit one formula thousands of times
def _parse_sides(text: str) -> tuple[Node, Node]:
    parser = _Parser(text)
    if parser.token.kind == "~":
        raise parser.error("The formula needs a response before the '~'.")
    left = parser.expression()
    parser.expect("~", "'~' between the response and the predictors, as in 'y ~ x'")
    right = parser.expression()
    parser.expect("end", "an operator such as '+'")
    return left, right


@lru_cache(maxsize=512)  # a model's are read again for every prediction
def parse_expression(text: str) -> Node:
    """The tree of one expression, such as `log(dose)`."""
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("end", "an operator")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > limits.FORMULA_LENGTH:
            raise FormulaError(
                f"The formula has {len(text):,} characters; the limit is "
                f"{limits.FORMULA_LENGTH:,}. Write '.' for all the other columns."
            )
        self.text = text
        self.depth = 0
        self.token = self._scan(0)

    def _scan(self, start: int) -> _Token:
        match = _TOKEN.match(self.text, start)
        assert match is not None and match.lastgroup is not None
        kind = match.lastgroup
        text, start = match[kind], match.start(kind)
        if kind == "stray":
            raise Place(self.text, start).error(
                f"This {text} is never closed."
                if text in "`'\""
                else f"Unexpected character {text!r}. Put unusual column names in `backticks`."
            )
        if kind == "operator":
            kind = "^" if text == "**" else text
        return _Token(kind, text, start)

    def advance(self) -> _Token:
        token = self.token
        self.token = self._scan(token.start + len(token.text))
        return token

    def place(self) -> Place:
        return Place(self.text, self.token.start)

    def error(self, message: str) -> FormulaError:
        return self.place().error(message)

    def unexpected(self, wanted: str) -> FormulaError:
        found = "the end" if self.token.kind == "end" else repr(self.token.text)
        return self.error(f"Expected {wanted}, but found {found}.")

    def expect(self, kind: str, wanted: str) -> None:
        if self.token.kind in ("name", "number"):
            raise self.error(
                f"Expected {wanted}, but found {self.token.text!r}. "
                "Put a column name that has spaces or starts with a digit in `backticks`."
            )
        if self.token.kind != kind:
            raise self.unexpected(wanted)
        self.advance()

    def expression(self, above: int = 0) -> Node:
        """Read for as long as the operators bind more tightly than `above`."""
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise self.error(
                f"The formula is nested more than {limits.FORMULA_NESTING} deep, which is the "
                "limit. Compute this part as a column of the data."
            )
        node = self._operand()
        while (level := _PRECEDENCE.get(self.token.kind, 0)) > above:
            place, rest = self.place(), []
            while _PRECEDENCE.get(self.token.kind) == level:
                operator = self.advance().kind
                # Powers alone associate to the right.
                rest.append((operator, self.expression(level - (operator == "^"))))
            node = Chain(place, node, tuple(rest))
        self.depth -= 1
        return node

    def _operand(self) -> Node:
        place, kind = self.place(), self.token.kind
        if kind not in ("name", "number", "quoted", "string", "(", "[", *_PREFIX_PRECEDENCE):
            raise self.unexpected("a column, a number or '('")
        text = self.advance().text
        if kind == "name":
            return self._named(place, text)
        if kind == "number":
            return Literal(place, float(text))
        if kind in _PREFIX_PRECEDENCE:
            return Unary(place, kind, self.expression(_PREFIX_PRECEDENCE[kind]))
        if kind == "(":
            inner = self.expression()
            self.expect(")", "')'")
            return Unary(place, "(", inner)
        if kind == "[":
            return Call(place, "c", self._arguments("]"))
        content = re.sub(r"\\([\\`'\"])", r"\1", text[1:-1])
        return Name(place, content) if kind == "quoted" else Literal(place, content)

    def _named(self, place: Place, text: str) -> Node:
        if self.token.kind == "(":
            self.advance()
            return Call(place, text, self._arguments(")"))
        if text in CONSTANTS:
            return Literal(place, CONSTANTS[text])
        if text == "Inf":
            return Literal(place, float("inf"))
        return Dot(place) if text == "." else Name(place, text)

    def _arguments(self, closer: str) -> tuple[tuple[str | None, Node], ...]:
        arguments: list[tuple[str | None, Node]] = []
        while self.token.kind != closer:
            if arguments:
                self.expect(",", f"',' or '{closer}'")
            key, plain = None, self.token.kind == "name"
            value = self.expression()
            if self.token.kind == "=" and plain and isinstance(value, Name):
                self.advance()
                key, value = value.name, self.expression()
            arguments.append((key, value))
        self.advance()
        return tuple(arguments)
