"""Which rows effects are averaged over, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from support import dataset
from test_effects_properties import assert_equal_tables, assert_same, sample

import oddsmith as om
from oddsmith import limits
from oddsmith.design.rereading import fitted_rows


def arrays(n=300):
    data = {name: column.to_numpy().copy() for name, column in sample(n).items()}
    return data | {"g": pd.Categorical(data["g"])}


def test_the_fit_keeps_no_copy_of_the_columns():
    data = arrays()
    population = fitted_rows(om.glm("y ~ log(x) + g", data)._model.require_data("")[0], {})
    assert np.shares_memory(population.columns["x"].values, data["x"])


@pytest.mark.parametrize(
    ("column", "value", "named"),
    [
        ("x", 2.0, "log"),
        ("x", np.nan, "log"),
        ("g", "g001", "'g'"),
        ("g", None, "'g'"),
        ("z", 1.5, "z"),
    ],
)
def test_a_change_in_one_cell_is_noticed(column, value, named, storage):
    data = arrays()
    fit = om.glm("count ~ h + log(x) + g", data, "poisson", exposure="z")
    fit.effects()
    data[column][np.flatnonzero(data["g"] == "g000")[0]] = value
    with pytest.raises(om.DataError, match=f"{named}.* changed since the fit"):
        fit.effects()


def test_a_change_is_noticed_in_collapsed_rows_and_in_a_large_column():
    data = arrays(5000)
    data["x"] = data["x"].round() + 1e9
    fit = om.glm("y ~ x + g", data)
    assert fit._model.require_data("")[0].encoded.keys is not None
    fit.effects()
    data["x"][17] += 1
    with pytest.raises(om.DataError, match="'x' have changed"):
        fit.effects()


def test_a_frame_is_held_as_it_was_and_lists_are_checked():
    frame = sample()
    lists = frame.to_dict("list")
    fits = om.glm("y ~ x + g", frame), om.glm("y ~ x + g", lists)
    before = fits[0].effects(by="h")
    frame["x"] = frame["h"] = 0
    assert_equal_tables(fits[0].effects(by="h"), before)
    lists["x"].reverse()
    with pytest.raises(om.DataError, match="changed since the fit"):
        fits[1].effects()
    lists["x"].pop()
    with pytest.raises(om.DataError, match="changed since the fit"):
        fits[1].effects()


def test_rows_of_no_exposure_count_for_nothing():
    data = dataset("ships")
    fit = om.glm("incidents ~ type + year", data, "poisson", exposure="service")
    assert fit._model.record.row_counts.weightless
    assert_equal_tables(fit.effects(data=data), fit.effects())
    assert_equal_tables(fit.effects(exposure="service"), fit.effects())


def test_rows_that_the_fit_left_out_are_left_out():
    data = sample().assign(w=lambda d: d.k - 1.0)
    data.loc[:9, "x"] = data.loc[10:19, "y"] = np.nan
    data.loc[0, "g"] = "only here"
    wanted = om.glm("y ~ x * g", data.dropna().query("w > 0"), weights="w").effects(by="h")
    assert_equal_tables(om.glm("y ~ x * g", data, weights="w").effects(by="h"), wanted)


def test_rows_with_no_group_are_counted_in_a_note():
    data = sample()
    data.loc[:4, "h"] = None
    fit = om.glm("y ~ x", data)
    table = fit.effects(by="h")
    assert_equal_tables(table, fit.effects(by="h", data=data[5:]))
    assert table.notes[0].startswith("5 rows")


def test_a_loaded_model_needs_data_and_then_agrees(tmp_path):
    data = sample()
    fit = om.glm("count ~ ns(x, 2) * g + factor(k)", data, "poisson", exposure="z", weights="k")
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    with pytest.raises(om.OddsmithError, match="data="):
        loaded.effects()
    assert_equal_tables(loaded.effects(data=data, by="h"), fit.effects(by="h"))
    # The model's levels are compared, whichever the data happen to have.
    assert len(loaded.effects(data=data[:1])) == len(fit.effects())


def test_a_files_levels_may_be_in_another_case(tmp_path):
    data = sample()
    data.assign(g=data.g.str.upper(), h=data.h.str.upper()).to_csv(path := tmp_path / "new.csv")
    fit = om.glm("y ~ g * x + x:I(h == 'a')", data)
    assert_equal_tables(fit.effects(["g", "x"], data=path), fit.effects(["g", "x"]))


def test_an_offset_that_came_as_an_array():
    data = sample()
    wanted = om.glm("count ~ x", data, "poisson", exposure="z").effects()
    fit = om.glm("count ~ x", data, "poisson", exposure=data.z.to_numpy())
    assert_equal_tables(fit.effects(), wanted)
    assert_equal_tables(fit.effects(data=data, exposure="z"), wanted)
    with pytest.raises(om.OddsmithError, match="exposure was given as an array"):
        fit.effects(data=data)


def test_data_without_the_models_weights_count_equally():
    data = sample()
    fit = om.glm("y ~ x", data, weights="k")
    table = fit.effects(data=data[["x"]])
    assert_equal_tables(table, fit.effects(weights=1))
    assert "weights" in table.notes[0]


def test_a_model_fitted_to_a_matrix():
    data = sample()
    matrix = data[["x", "z"]].to_numpy()
    fit, wanted = om.glm_arrays(matrix, data.y), om.glm("y ~ x + z", data).effects()
    assert_equal_tables(fit.effects(), wanted)
    assert_equal_tables(fit.effects(data=matrix), wanted)


def test_a_model_with_no_variables_has_only_a_mean():
    data = sample()
    fit, risk = om.glm("y ~ 1", data), data.y.mean()
    assert_same(fit.effects(measure="prediction"), risk, np.sqrt(risk * (1 - risk) / len(data)))
    with pytest.raises(om.OddsmithError, match="no variable"):
        fit.effects()


def test_a_group_named_like_a_result_keeps_both():
    table = om.glm("y ~ x", sample().rename(columns={"h": "estimate"})).effects(by="estimate")
    assert list(table["estimate_input"]) == ["a", "b"] and table["estimate"].dtype == float


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "xx"}, "no variable 'xx'. Did you mean 'x'"),
        ({"variables": "log(z)"}, "no variable"),
        ({"measure": "risk"}, "Unknown measure"),
        ({"measure": "odds_ratio"}, "has no odds"),
        ({"variables": "x", "measure": "prediction"}, "Give the values of 'x'"),
        ({"variables": {"x": 2}}, "two or more values"),
        ({"variables": {"x": []}}, "at least one value"),
        ({"variables": {"g": ["g000", "G001"]}}, "Did you mean 'g001'"),
        ({"variables": "g", "at": {"g": "g000"}}, "held at one"),
        ({"at": {"k": 7}}, "not seen the level '7'"),
        ({"at": {"x": "wide"}}, "cannot take"),
        ({"at": {"x": np.nan}}, "finite"),
        ({"at": {"h": "a"}}, "no column 'h' to hold"),
        ({"at": 3}, "by name"),
        ({"by": "nothing"}, "no column 'nothing'"),
        ({"by": [1, 2]}, "names one or more"),
        ({"weights": -1}, "0 or more"),
        ({"weights": 0}, "No rows"),
        ({"weights": [1, 2]}, "has 2 values"),
        ({"exposure": 1}, "fitted without exposure"),
        ({"level": 95}, "level must be"),
        ({"data": {"x": [1]}}, "no column 'z'"),
        ({"data": {"x": [], "z": [], "g": [], "k": []}}, "No rows"),
        ({"at": {"x": range(1000), "z": range(1, 1000)}}, f"limit is {limits.EFFECTS:,}"),
    ],
)
def test_mistakes_are_explained(options, message):
    fit = om.glm("count ~ x + log(z) + g + factor(k)", sample(), "poisson")
    with pytest.raises(om.OddsmithError, match=message):
        fit.effects(**options)
