"""`predict` for a response with several categories."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Source
from oddsmith.design.blocks import Blocks
from oddsmith.design.layout import Layout
from oddsmith.design.spec import read_new_rows
from oddsmith.errors import Advice, OddsmithError, choose
from oddsmith.execution.threads import computing, thread_map
from oddsmith.inference.distributions import critical_value
from oddsmith.models.categories.linear_predictors import Predictors, fitted_limits
from oddsmith.models.categories.prediction import Predicted
from oddsmith.prediction import predict as predicting
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.models.categories.model import CategoryModel

_NUMBERS = ("estimate", "std_error", "conf_low", "conf_high")


@computing()
def predict(
    fit: CategoryModel,
    new: Any,
    scale: str,
    interval: str | None,
    level: float,
    overrides: Mapping[str, Any],
) -> Any:
    """An array with a row for each row given, or a table with one for each row and category."""
    source = None if new is None else predicting.new_source(fit, new)
    labels, found = _numbers(fit, source, scale, interval, level, overrides)
    if interval is None:
        return _likeliest(fit, found[0]) if scale == "class" else found[0]
    n_rows = found.shape[1]
    beyond, notes = (
        (np.zeros(n_rows, bool), []) if source is None else predicting.extrapolation(fit, source)
    )
    columns = {
        "row": np.arange(1, n_rows + 1).repeat(len(labels)),
        "category": np.tile(np.array(labels, object), n_rows),
        **{name: part.ravel() for name, part in zip(_NUMBERS, found, strict=True)},
    }
    title = f"{100 * level:g}% Wald confidence intervals"
    return Table(columns | {"extrapolated": beyond.repeat(len(labels))}, title, notes)


@computing()
def columns_beside(
    fit: CategoryModel,
    source: Source,
    scale: str,
    interval: str | None,
    level: float,
    overrides: Mapping[str, Any],
) -> dict[str, Any]:
    """The predictions as columns to set beside the data, such as `estimate[sunny]`."""
    labels, found = _numbers(fit, source, scale, interval, level, overrides)
    columns = {
        f"{name}[{label}]": part[:, k]
        for k, label in enumerate(labels if scale != "class" else ())
        for name, part in zip(_NUMBERS, found, strict=False)
    }
    if scale in ("response", "class"):
        columns["class"] = _likeliest(fit, found[0])
    return columns | {"extrapolated": predicting.extrapolation(fit, source)[0]}


def _likeliest(fit: CategoryModel, probabilities: Floats) -> Any:
    chosen = np.where(np.isnan(probabilities).any(axis=1), -1, probabilities.argmax(axis=1))
    return np.array([*fit.categories, None], object)[chosen]


def _numbers(
    fit: CategoryModel,
    source: Source | None,
    scale: str,
    interval: str | None,
    level: float,
    overrides: Mapping[str, Any],
) -> tuple[list[str], Floats]:
    """What each prediction for a row is of, and `Predicted.on` with the rows before those."""
    record, categories = fit.record, fit.categories
    scales = {"response": categories, "class": categories, "link": record.parameters.labels}
    if fit.family.ranked:
        scales["cumulative"] = categories[:-1]
    labels = choose("scale", scale, scales)
    if interval is not None:
        if interval != "confidence" or scale == "class":
            raise OddsmithError(
                Advice(
                    'The only interval is interval="confidence", and a class has none. The '
                    "probabilities say how sure each class is.",
                    interval="confidence",
                )
            )
        critical_value(level, fit.df_test)
    if unused := [r for r, value in overrides.items() if value is not None and r != "offset"]:
        raise OddsmithError(f"The {fit.family.name} family has no use for {unused[0]}= here.")

    def predicted(predictors: Predictors) -> Predicted:
        uncertainty = None if interval is None else level, fit.degrees_of_freedom
        return Predicted(predictors, fit.link, scale.replace("class", "response"), *uncertainty)

    def of_part(part: Source) -> tuple[Floats, Mask]:
        rows = read_new_rows(record.spec, part, overrides)
        layout = Layout(record.spec.schema, rows.n_given if rows.kept is None else len(rows.kept))
        model = predicted(
            Predictors(record.family, record.parameters, record.estimates, layout.to_stored())
        )

        def of_block(span: slice) -> Floats:
            offset = None if rows.offset is None else rows.offset[span]
            return model.on(layout.encode(rows.variables, span), offset).T

        found = np.concatenate(list(thread_map(of_block, layout.slices())))
        return _placed(found, rows.kept, rows.n_given)

    if source is None:
        if overrides.get("offset") is not None:
            raise OddsmithError("To predict at another offset, give the data too.")
        training, solution = fit.require_data("Predicting the fitted rows")
        encoded = training.encoded
        model = predicted(
            Predictors.on_fitted_rows(record.family, record.parameters, record.estimates, encoded)
        )
        found = encoded.by_row(_on_fitted_rows(model, encoded.blocks, solution.separated))
        found, unknown = _placed(found, training.kept, record.row_counts.given)
    elif overrides.get("offset") is not None:
        found, unknown = of_part(source)
    else:
        found, unknown = predicting.by_chunks(source, list(record.spec.state.kinds), of_part)
    estimates = found[:, :, 0]
    at_limit = np.isinf(estimates) if scale == "link" else (estimates == 0) | (estimates == 1)
    predicting.warn_of_limits(record, unknown, bool(at_limit.any()), stacklevel=7)
    return labels, np.moveaxis(found, 2, 0)


def _on_fitted_rows(model: Predicted, blocks: Blocks, separated: Mask | None) -> Floats:
    if separated is None or model.predictors.family.ranked or model.scale != "response":
        return blocks.join(lambda block: model.on(block.design, block.offset).T)
    parts = list(blocks.each(lambda block: block))
    masks = np.split(separated.reshape(blocks.n_rows, -1), np.cumsum(list(map(len, parts)))[:-1])
    pairs = zip(parts, masks, strict=True)
    return np.concatenate([model.on(b.design, None, fitted_limits(b.y, m)).T for b, m in pairs])


def _placed(found: Floats, kept: Integers | None, n_given: int) -> tuple[Floats, Mask]:
    """The numbers for all the rows given, and the complete rows that the fit leaves open."""
    is_open = np.where(np.isnan(found[:, :, 0]).any(axis=1), 1.0, 0.0)
    found, is_open = (predicting.in_place(part, kept, n_given) for part in (found, is_open))
    return found, is_open == 1
