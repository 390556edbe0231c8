"""The steps that the solver took, seen by solving the same problem again while watching."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.families import Family
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.firth import FirthObjective
from oddsmith.solve.newton import Detail, Iterate, visits
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution


class Iteration(NamedTuple):
    """A place where the solver stood. Rows that it has set aside are at their limits."""

    family: Family
    deviance: float
    coef: Floats
    # The log-determinant of the information, where Firth's estimates maximise a penalty of it.
    penalty: float
    behind_barrier: bool
    rows_set_aside: bool


def retrace(fitted: Solution, family: Family, firth: bool) -> list[Iteration]:
    """The iterations, of which the last is the fit. With θ estimated, there is one for each θ.

    The solver is deterministic, so a fit need not spend time or memory on keeping its path.
    """
    encoded, link = fitted.problem.coordinates.encoded, fitted.problem.link
    whole = type(fitted.problem)(encoded.blocks, family, link, Coordinates.of(encoded))
    seen: list[Iterate] = []
    token = visits.set(seen)
    try:
        solution = solve(whole, firth=firth)
    finally:
        visits.reset(token)
    # Only the fit to a sample, which finds a start, has a ridge.
    seen = [visit for visit in seen if _problem(visit).ridge is None]
    if firth:
        seen = _winning_run(seen, solution)
    if family.estimates_theta:
        tried = groupby(seen, lambda visit: _problem(visit).family)
        seen = [list(run)[-1] for _, run in tried][:-1]
    found: list[Iteration] = []
    for before, visit in zip([None, *seen], seen, strict=False):
        here = _iteration(visit, solution, whole)
        # The search often resumes where it stopped, in other coordinates.
        stayed = before and (not visit.steps or visit.position is before.position)
        if not (stayed and math.isclose(here.deviance, found[-1].deviance, rel_tol=1e-12)):
            found.append(here)
    end = FirthObjective(solution.problem) if firth else solution.problem
    last = _iteration(Iterate(end, 0, solution.position, 0.0), solution, whole)
    found.append(last._replace(deviance=solution.deviance, coef=solution.estimates.coef))
    return found


def _problem(visit: Iterate) -> Problem:
    problem = (
        visit.objective.problem if isinstance(visit.objective, FirthObjective) else visit.objective
    )
    assert isinstance(problem, Problem)
    return problem


def _winning_run(seen: list[Iterate], solution: Solution) -> list[Iterate]:
    """Of Firth's runs from several starts, the one that gave the estimates."""
    runs: list[list[Iterate]] = []
    for visit in (visit for visit in seen if isinstance(visit.objective, FirthObjective)):
        if not visit.steps:
            runs.append([])
        runs[-1].append(visit)
    ends = np.array([_coef(run[-1], solution) for run in runs])
    sizes = solution.problem.coordinates.encoded.magnitude
    misses = np.linalg.norm((ends - solution.estimates.finite) * sizes, axis=1)
    return runs[int(np.argmax(misses <= misses.min() + 1e-6))]


def _coef(visit: Iterate, solution: Solution) -> Floats:
    """The model's coefficients, with those that are aliased at 0."""
    coordinates, final = _problem(visit).coordinates, solution.estimates
    coef = coordinates.encoded.shift(-1).dot(coordinates.to_centred(visit.position))
    return coef - final.null @ coef[final.aliased]


def _iteration(visit: Iterate, solution: Solution, whole: Problem) -> Iteration:
    problem, deviance, penalty = _problem(visit), visit.deviance, math.nan
    if deviance is None or problem.barrier:
        deviance = _deviance(replace(problem, barrier=0.0), visit.position)
    if isinstance(visit.objective, FirthObjective) and problem.canonical:
        penalised = _deviance(visit.objective, visit.position)
        penalty = _deviance(problem, visit.position) - penalised
    coef, final = _coef(visit, solution), solution.estimates
    if set_aside := problem.blocks.n_rows < whole.blocks.n_rows:
        coef[final.signs != 0] = np.nan
        if (
            solution.boundary_rows is not None
            and problem.blocks.n_rows == solution.problem.blocks.n_rows
        ):
            deviance += solution.deviance - _deviance(solution.problem, solution.position)
    coef[final.aliased] = np.nan
    return Iteration(problem.family, deviance, coef, penalty, bool(problem.barrier), set_aside)


def _deviance(objective: Problem | FirthObjective, position: Floats) -> float:
    if isinstance(objective, Problem) and not objective.blocks.n_rows:
        return 0.0
    sums = objective.evaluate(position, Detail.DEVIANCE)
    return math.nan if sums is None or sums.deviance is None else sums.deviance
