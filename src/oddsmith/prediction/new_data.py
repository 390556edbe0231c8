"""New data to predict: opening them, reading them in chunks, and finding extrapolation."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.core.model import FittedModel
from oddsmith.core.record import matrix_columns
from oddsmith.data import Source, as_source
from oddsmith.data.chunked import ChunkedSource
from oddsmith.data.columns import label
from oddsmith.data.frames import Columns, Extended, matrix_source, response_columns
from oddsmith.data.matrices import as_matrix, is_matrix, side_by_side, whole_matrix
from oddsmith.design import ranges
from oddsmith.design.frame.model_frame import is_cbind
from oddsmith.design.schema import PredictorVariable
from oddsmith.errors import DataError, OddsmithError, listing, uncounted
from oddsmith.execution.threads import computing
from oddsmith.formula import Name
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.parser import parse_sides
from oddsmith.results import text


def new_source(fit: FittedModel, new: Any) -> Source:
    """New data, which for a model fitted to a matrix may be another matrix."""
    whole = fit.record.spec.schema.matrix
    if is_matrix(new) and whole:
        return Columns(_as_variable(whole, new))
    if is_matrix(new) and (names := matrix_columns(fit.record)):
        return matrix_source(new, names)
    if isinstance(new, str | os.PathLike):
        from oddsmith.data.files import read

        # One prediction for each record, as the command gives.
        new = read(new).with_blank_records()
    return with_matrix(fit, as_source(new))


def with_matrix(fit: FittedModel, source: Source) -> Source:
    """The source, with its columns gathered into one variable if the model has a whole matrix."""
    whole = fit.record.spec.schema.matrix
    if whole is None or isinstance(source, Extended):
        return source
    source.prefetch(names := whole.names(False))
    matrix = side_by_side({name: source.column(name) for name in names})
    return Extended(source, _as_variable(whole, matrix))


def _as_variable(whole: PredictorVariable, data: Any) -> dict[str, Any]:
    if (width := (matrix := as_matrix(data, whole.n_columns)).shape[1]) != whole.n_columns:
        raise DataError(
            f"The matrix has {width:,} columns, but the model was fitted to {whole.n_columns:,}."
        )
    return {whole.label: whole_matrix(matrix, whole.column_names)}


def source_with_response(fit: FittedModel, new: Any, y: Any) -> Source:
    """New data to validate a model on. `y` is their response, if they do not hold it."""
    if y is None and not is_matrix(new):
        return with_matrix(fit, as_source(new))
    source, response = new_source(fit, new), parse_sides(fit.record.formula)[0]
    if y is None:
        raise OddsmithError("A matrix has no response, so give that too, as y=.")
    nodes = response.children if is_cbind(response) else [response]
    names = [node.name for node in nodes if isinstance(node, Name)]
    if not len(columns := response_columns(y, len(source))) == len(names) == len(nodes):
        raise OddsmithError(
            f"y= does not have the form of the model's response, {response.text}. Give it as it "
            "was given to the fit, or put its columns in the new data."
        )
    return Extended(source, dict(zip(names, columns, strict=True)))


def by_chunks(
    fit: FittedModel, source: Source, function: Callable[[Source], Sequence[Any]]
) -> Sequence[Any]:
    """The arrays that a function makes of the model's columns, in chunks if the data are large."""
    names = list(dict.fromkeys(filter(None, map(source.find, fit.record.spec.state.kinds))))
    if not isinstance(source, ChunkedSource) or not names or source.fits_in_memory(names):
        return function(source)
    with uncounted():
        results = list(source.chunks(names, source.chunk_rows(len(names))).each(function))
    return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]


def in_place(values: Floats, kept: Integers | None, n_given: int) -> Floats:
    """Values for the rows used, spread over all the rows given, with NaN for the others."""
    if kept is None:
        return values
    result = np.full((n_given, *values.shape[1:]), np.nan)
    result[kept] = values
    return result


def extrapolates(fit: FittedModel, new: Any) -> Mask:
    """For each row of new data, whether a numeric column is outside its fitted range."""
    fit.require_row_order("The results", new)
    with computing():  # only now, since the check passes inside it
        return extrapolation(fit, new_source(fit, new))[0]


def extrapolation(fit: FittedModel, source: Source) -> tuple[Mask, list[str]]:
    """The rows with a numeric column outside its fitted range, and a note that says which."""
    state = fit.record.spec.state

    def of_chunk(chunk: Source) -> tuple[Mask, Mask]:
        evaluator, beyond, found = Evaluator(chunk, state), np.zeros(len(chunk), bool), []
        for name in state.ranges:
            beyond |= (rows := ranges.outside(state.ranges, name, evaluator.column(name)))
            found.append(rows.any())
        return beyond, np.array([found], bool)

    (beyond, found), causes = by_chunks(fit, source, of_chunk), []
    for (name, (low, high)), is_cause in zip(state.ranges.items(), found.any(axis=0), strict=True):
        if is_cause:
            is_time = state.kinds[name] != "number"
            causes.append(name if is_time else f"{name} ({label(low)} to {label(high)})")
    note = f"{text.count(beyond.sum(), 'row')} outside the fitted range of {listing(causes)}."
    return beyond, [f"Extrapolated: {note}"] if causes else []
