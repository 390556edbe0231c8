"""`Fit.decompose`."""

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.design.schema import INTERCEPT
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.projection import project
from oddsmith.models.core import FitCore
from oddsmith.present.table import Table
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.problem import Problem


def decompose(one: FitCore, other: FitCore, exponentiate: bool) -> Table:
    """Project the larger model's predictor on the smaller one's columns.

    The projection has the smaller model's confounding but the larger one's scale.
    """
    if not isinstance(other, FitCore):
        raise OddsmithError(f"decompose takes another fit, not a {type(other).__name__}.")
    small, large = sorted((one, other), key=lambda fit: len(fit.names))
    _check(small, large)
    training, solution = large.workings("Splitting a change in coefficients")
    encoded = training.encoded
    names = [name for name in small.names if name not in small.aliased]
    columns = _places(names, large)
    crude, adjusted = small.coef[names], large.coef.values[columns]

    coordinates = Coordinates.of(encoded).select(np.sort(columns))
    problem = Problem(encoded.blocks, small.family.held_fixed(), large.link, coordinates)
    again = solve(problem, firth=small.record.method == "firth").estimates
    gaps = np.abs(again.coef[columns] - crude)
    if not np.all(gaps <= 1e-5 * (np.sqrt(again.variances()[columns]) + np.abs(crude))):
        raise OddsmithError(
            "The two fits differ in their rows, response, weights, offset or coding. "
            "Fit both to the same data, changing only the terms."
        )
    coef = solution.problem.coordinates.to_stored(solution.position)
    eta = solution.problem.blocks.join(lambda block: block.eta(coef))
    linear = project(encoded, eta, np.sort(columns)).estimates.coef[columns]
    parts = {
        "unadjusted": crude,
        "adjusted": adjusted,
        "change": adjusted - crude,
        "confounding": adjusted - linear,
        "non_collapsibility": linear - crude,
    }
    shown = np.array([name != INTERCEPT for name in names])
    rounding = 1e-10 * np.abs(crude)
    parts = {name: np.where(np.abs(part) < rounding, 0.0, part) for name, part in parts.items()}
    scale, times = (np.exp, "×") if exponentiate else (np.asarray, "+")
    notes = [f"adjusted = unadjusted {times} confounding {times} non_collapsibility."]
    if large.link.name == "log":
        notes.append(
            "The log link is collapsible, so that part is only chance, or confounding that is "
            "not linear in the smaller model's terms."
        )
    fewer, more = (fit.record.recipe.schema.term_labels for fit in (small, large))
    added = [term for term in more if _parts(term) not in map(_parts, fewer)]
    table = {"term": np.array(names)[shown], **{k: scale(v[shown]) for k, v in parts.items()}}
    return Table(table, f"The change on adjusting for {listing(added)}", notes)


def _parts(name: str) -> tuple[str, ...]:
    """An interaction is the same in any order."""
    return tuple(sorted(name.split(":")))


def _places(names: list[str], large: FitCore) -> Integers:
    """Where the larger fit estimates each of these coefficients."""
    known = {name: j for j, name in enumerate(large.names) if name not in large.aliased}
    reordered = {_parts(name): j for name, j in known.items()}
    if lost := [name for name in names if _parts(name) not in reordered]:
        raise OddsmithError(
            f"The fits are not nested: the larger has no estimate of {listing(lost)}."
        )
    return np.array([known.get(name, reordered[_parts(name)]) for name in names])


def _check(small: FitCore, large: FitCore) -> None:
    settings = [(fit.family.name, fit.link.name, fit.record.method) for fit in (small, large)]
    if settings[0] != settings[1]:
        raise OddsmithError("The two fits must have the same family, link and method.")
    if small.nobs != large.nobs:
        raise OddsmithError(
            f"The fits have {small.nobs:,} and {large.nobs:,} rows. Remove the rows with a missing "
            "value in either model, and fit both again."
        )
    _places([name for name in small.names if name not in small.aliased], large)
    if small.rank == large.rank or (INTERCEPT in large.names) != (INTERCEPT in small.names):
        raise OddsmithError(
            "One fit must have all the other's terms and more, the intercept aside."
        )
    for fit in (small, large):
        if fit.status != "converged":
            raise OddsmithError(
                f"The status of {fit.formula!r} is {fit.status!r}, so the change has no parts. "
                'Under separation, fit both with method="firth".'
            )
