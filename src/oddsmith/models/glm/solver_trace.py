"""The solver's iterations, recorded by solving the same problem again."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.families import Family
from oddsmith.solve.driver import solve
from oddsmith.solve.firth import FirthObjective
from oddsmith.solve.newton import Compute, Iterate, iteration_trace
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


class Iteration(NamedTuple):
    """One iterate. Excluded rows, which are separated or on the boundary, are at their limits."""

    family: Family
    deviance: float
    coef: Floats
    # The log-determinant of the information, where Firth's estimates maximise a penalty of it.
    penalty: float
    has_barrier: bool
    rows_excluded: bool


def retrace(fitted: Solution, family: Family, firth: bool) -> list[Iteration]:
    """The iterations, of which the last is the fit. With θ estimated, there is one for each θ.

    The solver is deterministic, so a fit need not spend time or memory on keeping its path.
    """
    encoded, link = fitted.problem.parametrisation.encoded, fitted.problem.link
    full_problem = type(fitted.problem)(encoded.blocks, family, link, Parametrisation.of(encoded))
    iterates: list[Iterate] = []
    token = iteration_trace.set(iterates)
    try:
        solution = solve(full_problem, firth=firth)
    finally:
        iteration_trace.reset(token)
    # Only the fit to a subsample, which gives starting values, has a ridge penalty.
    iterates = [iterate for iterate in iterates if _problem(iterate).ridge is None]
    if firth:
        iterates = _best_run(iterates, solution)
    if family.estimates_theta:
        tried = groupby(iterates, lambda iterate: _problem(iterate).family)
        iterates = [list(run)[-1] for _, run in tried][:-1]
    path: list[Iteration] = []
    for before, iterate in zip([None, *iterates], iterates, strict=False):
        current = _iteration(iterate, solution, full_problem)
        # The search often resumes where it stopped, in other coordinates.
        is_repeat = before and (not iterate.steps or iterate.params is before.params)
        if not (is_repeat and math.isclose(current.deviance, path[-1].deviance, rel_tol=1e-12)):
            path.append(current)
    end = FirthObjective(solution.problem) if firth else solution.problem
    last = _iteration(Iterate(end, 0, solution.params, 0.0), solution, full_problem)
    path.append(last._replace(deviance=solution.deviance, coef=solution.estimates.coef))
    return path


def _problem(iterate: Iterate) -> Problem:
    objective: Any = iterate.objective
    return objective.problem if isinstance(objective, FirthObjective) else objective


def _best_run(iterates: list[Iterate], solution: Solution) -> list[Iterate]:
    """Of Firth's runs from several starts, the one that gave the estimates."""
    runs: list[list[Iterate]] = []
    for iterate in iterates:
        if isinstance(iterate.objective, FirthObjective):
            if not iterate.steps:
                runs.append([])
            runs[-1].append(iterate)
    ends = np.array([_coef(run[-1], solution) for run in runs])
    sizes = solution.problem.parametrisation.encoded.magnitude
    distances = np.linalg.norm((ends - solution.estimates.finite) * sizes, axis=1)
    return runs[int(np.argmax(distances <= distances.min() + 1e-6))]


def _coef(iterate: Iterate, solution: Solution) -> Floats:
    """The model's coefficients, with those that are aliased at 0."""
    parametrisation, final = _problem(iterate).parametrisation, solution.estimates
    coef = parametrisation.encoded.shift(-1).dot(parametrisation.to_centred(iterate.params))
    return coef - final.null @ coef[final.aliased]


def _iteration(iterate: Iterate, solution: Solution, full_problem: Problem) -> Iteration:
    problem, deviance, penalty = _problem(iterate), iterate.deviance, math.nan
    if deviance is None or problem.barrier:
        deviance = _deviance(replace(problem, barrier=0.0), iterate.params)
    if isinstance(iterate.objective, FirthObjective) and problem.canonical:
        penalised = _deviance(iterate.objective, iterate.params)
        penalty = _deviance(problem, iterate.params) - penalised
    coef, final = _coef(iterate, solution), solution.estimates
    if excluded := problem.blocks.n_rows < full_problem.blocks.n_rows:
        coef[final.signs != 0] = np.nan
        is_final = problem.blocks.n_rows == solution.problem.blocks.n_rows
        if is_final and solution.boundary_rows is not None:
            deviance += solution.deviance - _deviance(solution.problem, solution.params)
    coef[final.aliased] = np.nan
    return Iteration(problem.family, deviance, coef, penalty, bool(problem.barrier), excluded)


def _deviance(objective: Problem | FirthObjective, position: Floats) -> float:
    if isinstance(objective, Problem) and not objective.blocks.n_rows:
        return 0.0
    sums = objective.evaluate(position, Compute.DEVIANCE)
    return math.nan if sums is None or sums.deviance is None else sums.deviance
