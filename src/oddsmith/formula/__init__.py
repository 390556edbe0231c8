"""Formula text to terms. Nothing here knows the data, and nothing is run as code."""

from oddsmith.formula.parser import parse_expression
from oddsmith.formula.syntax import Call, Chain, Literal, Name, Node, Unary, column_names, quote
from oddsmith.formula.terms import Formula, Term, parse_formula

__all__ = [
    "Call",
    "Chain",
    "Formula",
    "Literal",
    "Name",
    "Node",
    "Term",
    "Unary",
    "column_names",
    "parse_expression",
    "parse_formula",
    "quote",
]
