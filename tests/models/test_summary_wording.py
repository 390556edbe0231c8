import pytest

import oddsmith as om
from oddsmith.core.notes import fit_notes

DATA = {
    "b": [0, 1, 1, 0, 1, 0, 0, 1, 1, 0, 1, 1],
    "g": list("uuuvvv") * 2,
    "h": list("pppppqqqqqqp"),
    "x": [1, 2, 3, 4, 5, 6, 2, 1, 5, 3, 2, 4],
}


@pytest.mark.parametrize(
    ("terms", "blank"),
    [
        ("g + x", ["Intercept"]),
        ("0 + x + g + h", ["g[u]", "g[v]"]),
        ("0 + g + g:x", ["g[u]", "g[v]"]),
        ("0 + g:x", []),
    ],
)
def test_baselines_are_not_shown_as_ratios(terms, blank):
    fit = om.glm(f"b ~ {terms}", DATA)
    lines = [line.split() for line in str(fit).splitlines()]
    rows = [cells for cells in lines if cells and cells[0] in fit.names]
    assert len(rows) == len(fit.names)
    assert [cells[0] for cells in rows if len(cells) == 5] == blank


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (0, {}, "No events"),
        (1, {}, "Only events"),
        ("no", {}, "No events"),
        (0, {"method": "firth"}, "No events"),
        (0, {"family": "poisson"}, "No events"),
    ],
)
def test_a_response_that_never_varies(value, options, words, tmp_path):
    fit = om.glm("b ~ x", DATA | {"b": [value] * 12}, **options)
    assert next(fit_notes(fit._model)).startswith(words)
    fit.save(tmp_path / "model.json")
    assert "perfectly" not in str(fit) + str(om.load(tmp_path / "model.json"))


def test_grammar():
    with pytest.raises(om.DataError, match="For the inverse_gaussian family, the response must"):
        om.glm("b ~ x", DATA, "inverse_gaussian")
    with pytest.raises(om.DataError, match="remove that row,"):
        om.glm("b ~ log(6 - x)", DATA)
