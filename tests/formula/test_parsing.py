import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddsmith import FormulaError
from oddsmith.formula import Name, parse_expression, parse_formula, quote

PIECES = [
    "a",
    "b",
    "x.1",
    "`a",
    "b`",
    ".",
    "0",
    "1",
    "2",
    ".5",
    "1e400",
    "TRUE",
    "Inf",
    "'u'",
    '"v"',
    "+",
    "-",
    "*",
    ":",
    "/",
    "^",
    "**",
    "%in%",
    "%%",
    "~",
    "(",
    ")",
    "(",
    ")",
    "[",
    "]",
    ",",
    "=",
    "==",
    "<",
    "!",
    "&",
    "|",
    "I(",
    "log(",
    "offset(",
    "c(",
    "`",
    "'",
    "\\",
    "é",
    "\n",
]
SOUP = st.lists(st.sampled_from([*PIECES, " "]), max_size=12).map("".join)


def parse(text):
    return parse_formula(text, lambda taken: [name for name in "abc" if name not in taken])


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("y ~ a +▸", "found the end"),
        ("y ~ a + ▸* b", "found '*'"),
        ("y ~ (a + b▸", "')'"),
        ("y ~ a▸)", "found ')'"),
        ("y ~ log(a▸", "',' or ')'"),
        ("y ~ blood ▸pressure", "`backticks`"),
        ("y ~ ▸`a b", "never closed"),
        ("y ~ a▸$b", "'$'"),
        ("y ~ a ▸~ b", "found '~'"),
        ("y + a▸", "'~'"),
        ("y ▸= a", "'~'"),
        ("▸~ a", "needs a response"),
        ("▸", "found the end"),
        ("y ~ a + ▸2", "constant"),
        ("y ~ ▸'a'", "`backticks`"),
        ("y ~ a▸^2", "I(a^2)"),
        ("y ~ (a + b)^▸0.5", "whole number"),
        ("y ~ a + (1 ▸| b)", "Random effects"),
        ("y ~ a + (1 ▸|| b)", "Random effects"),
        ("y ~ a + b ▸> 5", "I(x > 5)"),
        ("y ~ a ▸> 5 + b", "I(x > 5)"),
        ("y ~ a + ▸!b + c", "I(x > 5)"),
        ("y ~ a * b ▸== 1", "I(x > 5)"),
        ("y ~ a ▸and b", "'+'"),
        ("y ~ ▸~a", "I(~a)"),
        ("y ~ a ▸% b", "I(...)"),
        ("y ~ I(a ▸is None)", "is.na"),
        ("y ~ I(1 ▸if a else 0)", "ifelse"),
        ("y ~ I((a > 1)▸.astype(int))", "as.integer"),
        ("y ~ I(a ▸%o% b)", "'%o%'"),
        ("y ~ ▸Q(a)", "in quotes"),
        ("y ~ a + ▸y", "also a predictor"),
        ("y ~ a:▸offset(b)", "can only be added"),
        ("y ~ a - ▸offset(b)", "can only be added"),
        ("y ~\n\ta + ▸* b", "found '*'"),
        ("y ~ 体重 + ▸* b", "found '*'"),
    ],
)
def test_a_mistake_gets_a_caret(marked, words):
    with pytest.raises(FormulaError) as caught:
        parse(marked.replace("▸", ""))
    message, line, caret = str(caught.value).split("\n")
    assert words in message
    assert line[4:] == marked.replace("▸", "").replace("\n", " ").replace("\t", " ")
    # Each of these two characters is two columns wide.
    assert caret == " " * (4 + marked.replace("体重", "....").index("▸")) + "^"


def test_a_long_formula_is_shown_around_the_mistake():
    with pytest.raises(FormulaError) as caught:
        parse("y ~ " + "a + " * 500 + "$" + " + b" * 500)
    _, line, caret = str(caught.value).split("\n")
    assert len(line) < 100
    assert line[caret.index("^")] == "$"


@settings(max_examples=300)
@given(st.one_of(st.text(), SOUP, SOUP.map("y ~ {}".format), SOUP.map("y ~ a + {} b".format)))
def test_any_text_parses_or_raises_our_error(text):
    with contextlib.suppress(FormulaError):
        terms = parse(text).terms
        assert len(set(terms)) == len(terms)
        assert list(map(len, terms)) == sorted(map(len, terms))


OPERATORS = [*"+-*/^:<&|%", "**", "%in%", "//", "and", "or", "in", "not in", "&&"]
WRAPPERS = ["({})", "-{}", "!{}", "~{}", "not ({})", "f(k = {})", "p::f({})", "[{}]", "({}, 2L)"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "`a b`", "`a\\`b`", "1", "1e-7", "1e22", "Inf", "True", "'it\\'s'"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner),
        st.builds(str.format, st.sampled_from(WRAPPERS), inner),
    ),
    max_leaves=8,
)


def shape(node):
    own = {k: v for k, v in vars(node).items() if k in ("name", "value", "operator", "written")}
    return own, [op for op, _ in getattr(node, "rest", ())], list(map(shape, node.children))


@given(EXPRESSIONS)
def test_the_saved_spelling_is_the_same_expression(text):
    node = parse_expression(text)
    assert shape(parse_expression(node.text)) == shape(node)


@given(st.text())
def test_any_column_name_can_be_written(name):
    node = parse_expression(quote(name))
    assert isinstance(node, Name)
    assert node.name == name
