"""Frequencies, streams and saved files hold the same information, and give the same answers."""

import numpy as np
import polars as pl
import pytest
from fit_calls import Refusal, answer, assert_same_numbers, calls_for, for_each, usual_answer
from kind_examples import EXAMPLES, data, every_example, fitted

import oddsmith as om
from oddsmith.execution import MemoryBudget

# These fit the example's own data again.
WITH_ANOTHER_FIT = {"om.compare", "decompose"}
# These draw random numbers for each row, so the rows' grouping and order change them.
SIMULATED = {"confint bootstrap", "residuals quantile", "goodness_of_fit", "check"}
FOR_EACH_ROW = {"predict", "residuals", "influence"}
# A saved model has no likelihood, so its default is Wald's.
BY_LIKELIHOOD = {"variance_components", "test", "anova", "confint"}


@every_example
def test_frequencies_are_repeated_rows(name):
    rows, example = data(), EXAMPLES[name]
    counted = example.fit(frequency="f")
    repeated = example.fit(rows[np.repeat(np.arange(len(rows)), rows["f"])])

    def check(call):
        assert_same_numbers(answer(counted, name, call), answer(repeated, name, call), call, 1e-5)

    skipped = WITH_ANOTHER_FIT | SIMULATED | FOR_EACH_ROW | {"iterations"}
    for_each([call for call in calls_for(counted) if call not in skipped], check)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chunks")
    for number, chunk in enumerate(data().iter_slices(100)):
        chunk.write_parquet(folder / f"{number}.parquet")
    return str(folder / "*.parquet")


@every_example
def test_a_stream_is_the_same_as_memory(name, files):
    if name == "pooled":  # which loads the rows to impute them
        streamed = EXAMPLES[name].fit(files)
    elif name == "loglinear":  # which adds the rows up into a table, and has no budget
        streamed = EXAMPLES[name].fit(pl.scan_parquet(files))
    else:
        budget = MemoryBudget(6e6, is_binding=False, always_streams=True)
        streamed = EXAMPLES[name].fit(files, memory=budget)
        training = streamed._model.require_data("The test", chunked=True)[0]
        if not training.labels and name != "gee":  # a model of groups loads its rows
            assert training.streamed is not None
            assert len(list(training.encoded.blocks.each(len))) > 1

    def check(call):
        assert_same_numbers(answer(streamed, name, call), usual_answer(name, call), call, 1e-5)

    skipped = SIMULATED | {"iterations"}
    for_each([call for call in calls_for(streamed) if call not in skipped], check)


@every_example
def test_a_saved_model_gives_the_same_answers_or_says_that_it_lacks_the_data(name, tmp_path):
    fit = fitted(name)
    fit.save(path := tmp_path / "model.json")
    loaded = om.load(path)
    assert (type(loaded), str(loaded), loaded.to_json()) == (type(fit), str(fit), fit.to_json())
    loaded.save(again := tmp_path / "again.json")
    assert again.read_bytes() == path.read_bytes()
    needed = {"coef", "se", "cov", "aic", "bic", "table", "test wald", "confint wald"}
    needed |= {"predict new", "predict link", "predict confidence"}
    needed -= set(EXAMPLES[name].refuses)

    def check(call):
        found, wanted = answer(loaded, name, call), usual_answer(name, call)
        if isinstance(found, Refusal) and call not in needed:
            assert isinstance(wanted, Refusal) or "saved model" in found, found
        elif call == "om.odds_table" and isinstance(found, dict):  # with no counts or crude ratios
            ratios = np.isfinite(wanted["estimate"]), np.isfinite(found["estimate"])
            np.testing.assert_allclose(found["estimate"][ratios[1]], wanted["estimate"][ratios[0]])
        elif call not in BY_LIKELIHOOD:
            assert_same_numbers(found, wanted, call, 1e-9)

    for_each(calls_for(fit), check)
