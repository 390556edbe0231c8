"""Text to a syntax tree, by precedence climbing.

Operators have R's precedences, and those that only Python has have Python's.
"""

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
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<name>(?:\w+::)?{NAME_PATTERN})
    | (?P<quoted>`(?:[^`\\]|\\.)*`)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<operator>\*\*|%[a-z/*>]*%|//|&&|\|\||[<>=!]=|[-+*/%:^~(),=<>!&|\[\]])
    | (?P<end>\Z)
    | (?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)
_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "in", "not in"], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/", "%", "//"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "^": 10,
}
_PREFIX_PRECEDENCE = {"!": 3, "-": 9, "+": 9, "~": 9}
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
# These are operators only between two operands, so a column may still have such a name.
_WORDS = {"and": "&", "or": "|", "in": "in"}
_OPERANDS = ("name", "number", "quoted", "string", "(")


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
    parser.allows_word_operators = False  # y ~ age and sex is a mistake for a sum
    parser.expect("~", "'~' between the response and the predictors, as in 'y ~ x'")
    right = parser.expression()
    parser.expect("end", "an operator such as '+'")
    return left, right


@lru_cache(maxsize=512)  # every prediction parses the model's expressions again
def parse_expression(text: str) -> Node:
    """The tree of one expression, such as `log(dose)`."""
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("end", "an operator" + " such as '=='" * (parser.token.text == "="))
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
        self.allows_word_operators = True
        self.token = self._scan(0)

    def _scan(self, start: int) -> _Token:
        match = _TOKEN.match(self.text, start)
        assert match is not None and match.lastgroup is not None
        kind = match.lastgroup
        text, start = match[kind], match.start(kind)
        if kind == "stray":
            if text in "`'\"":
                raise Place(self.text, start).error(f"This {text} is never closed.")
            advice = "Write a column's name alone, and put an unusual one in `backticks`."
            raise Place(self.text, start).error(f"Unexpected character {text!r}. {advice}")
        if kind == "operator":
            kind = _SYNONYMS.get(text, text)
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
            found = self.token.text
            raise self.error(f"Expected {wanted}, but found {found!r}. {_advice_on_word(found)}")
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
        while (level := _PRECEDENCE.get(self._infix(), 0)) > above:
            place, rest = self.place(), []
            while _PRECEDENCE.get(operator := self._infix()) == level:
                for _ in operator.split():
                    self.advance()
                # Powers alone associate to the right.
                rest.append((operator, self.expression(level - (operator == "^"))))
            node = Chain(place, node, tuple(rest))
        self.depth -= 1
        return node

    def _infix(self) -> str:
        """The operator that the token would be after an operand."""
        kind, text, start = self.token
        if kind != "name" or not self.allows_word_operators:
            return kind
        if text == "not" and self._scan(start + len(text)).text == "in":
            return "not in"
        return _WORDS.get(text, kind)

    def _operand(self) -> Node:
        place, kind = self.place(), self.token.kind
        if kind not in (*_OPERANDS, "[", *_PREFIX_PRECEDENCE):
            raise self.unexpected("a column, a number or '('")
        text = self.advance().text
        if kind == "name":
            return self._named(place, text)
        if kind == "number":
            return Literal(place, float(text.removesuffix("L")))
        if kind in _PREFIX_PRECEDENCE:
            return Unary(place, kind, self.expression(_PREFIX_PRECEDENCE[kind]))
        if kind == "(":
            inner = self._enclosed()
            if self.token.kind == ",":  # a Python tuple
                return Call(place, "c", self._arguments(")", [(None, inner)]))
            self.expect(")", "')'")
            return Unary(place, "(", inner)
        if kind == "[":
            return Call(place, "c", self._arguments("]", []))
        content = re.sub(r"\\([\\`'\"])", r"\1", text[1:-1])
        return Name(place, content) if kind == "quoted" else Literal(place, content)

    def _enclosed(self) -> Node:
        outside, self.allows_word_operators = self.allows_word_operators, True
        node = self.expression()
        self.allows_word_operators = outside
        return node

    def _named(self, place: Place, text: str) -> Node:
        if text == "not" and self.allows_word_operators and self.token.kind in _OPERANDS:
            return Unary(place, "!", self.expression(_PREFIX_PRECEDENCE["!"]))
        if self.token.kind == "(":
            self.advance()
            call = Call(place, text, self._arguments(")", []))
            return _quoted_name(call) if text == "Q" else call
        if text in CONSTANTS:
            return Literal(place, CONSTANTS[text])
        if text == "Inf":
            return Literal(place, float("inf"))
        return Dot(place) if text == "." else Name(place, text)

    def _arguments(
        self, closer: str, arguments: list[tuple[str | None, Node]]
    ) -> tuple[tuple[str | None, Node], ...]:
        while self.token.kind != closer:
            if arguments:
                self.expect(",", f"',' or '{closer}'")
                if self.token.kind == closer:
                    break
            key, plain = None, self.token.kind == "name"
            value = self._enclosed()
            if self.token.kind == "=" and plain and isinstance(value, Name):
                self.advance()
                key, value = value.name, self._enclosed()
            arguments.append((key, value))
        self.advance()
        return tuple(arguments)


def _quoted_name(call: Call) -> Name:
    """The column that patsy's Q("a name") stands for."""
    match call.arguments:
        case ((None, Literal(value=str(name))),):
            return Name(call.place, name)
    raise call.place.error('Q() takes the name of one column in quotes, as in Q("trial arm").')


def _advice_on_word(word: str) -> str:
    if word in ("and", "or"):
        return f"Join terms with '+', and put a condition inside I(...), as in I(a {word} b)."
    if word == "is":
        return "Compare with '==', and find missing values with is.na(x)."
    if word == "if":
        return "Write ifelse(test, yes, no)."
    if word.startswith(".") and word[1:2].isalpha():
        return "Methods cannot be called. Use a function, as in as.integer(x > 1) or mean(x)."
    return "Put a column name that has spaces or starts with a digit in `backticks`."
