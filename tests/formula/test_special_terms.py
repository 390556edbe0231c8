import pytest

from oddsmith.formula.special_terms import split_formula


@pytest.mark.parametrize(
    ("text", "fixed", "special"),
    [
        ("y~a+I(b|c)", "y~a+I(b|c)", {}),
        ("y ~ (1 | g)", "y ~ 1", {"random": ["1 | g"]}),
        ("y ~ (x | g) + a - 1 + (1 | a/b)", "y ~ a - 1", {"random": ["x | g", "1 | a/b"]}),
        ("y ~ x*z | firm + year", "y ~ x * z", {"absorbed": ["firm", "year"]}),
        ("y ~ strata(id) + x", "y ~ x", {"strata": ["strata(id)"]}),
        ("y ~ s(x) + (1 | g)", "y ~ s(x)", {"smooth": ["s(x)"], "random": ["1 | g"]}),
    ],
)
def test_special_terms_are_set_apart(text, fixed, special):
    split = split_formula(text)
    assert split.fixed == fixed
    assert {sort: [node.text for node in nodes] for sort, nodes in split.special.items()} == special
