import pytest
from support import assert_close, dataset

import oddsmith as om
from oddsmith.execution import MemoryBudget

BIRTHS = dataset("birthwt")
IN_PARTS = MemoryBudget(2e6, is_binding=False, always_streams=True)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("low ~ age * race", {}),
        ("low ~ age + factor(ftv)", {}),
        ("low ~ age", {"method": "firth"}),
        ("bwt ~ age + race", {"family": "gaussian"}),
        ("lwt ~ age", {"family": "negative_binomial", "cov": "HC1"}),
    ],
)
def test_a_streamed_fit_is_explained_without_loading_it(formula, settings, monkeypatch):
    monkeypatch.delattr("oddsmith.core.streamed.loaded")
    found = om.glm(formula, BIRTHS.lazy(), memory=IN_PARTS, **settings)
    wanted = om.glm(formula, BIRTHS, **settings)
    assert found._model.require_data("The test", chunked=True)[0].streamed is not None
    ours, theirs = found.explain(), wanted.explain()
    for heading in theirs.sections.keys() - {"Iterations"}:
        assert ours[heading] == theirs[heading]
    assert_close(found.iterations()["loglik"][-2:], [wanted.loglik] * 2)
    assert str(found.anova().explain()) == str(wanted.anova().explain())


def test_the_procedure_takes_a_large_files_rows_in_order(tmp_path):
    (frame := BIRTHS.sample(3000, with_replacement=True, seed=1)).write_csv(tmp_path / "many.csv")
    sources = om.read(tmp_path / "many.csv", memory=IN_PARTS), frame
    found, wanted = (om.online_logistic("low ~ smoke + race", data, rate=0.1) for data in sources)
    assert_close(found.coef, wanted.coef.values, 1e-10)
    assert str(found) == str(wanted)
