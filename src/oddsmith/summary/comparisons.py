"""What each term's coefficients compare, and where: all that decides how they may be read."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from oddsmith.core.record import Record
from oddsmith.design.schema import PredictorVariable, TermVariable
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import listing
from oddsmith.formula import Call, column_names, parse_expression
from oddsmith.models.categories.families import Multinomial

Term = tuple[TermVariable, ...]


@dataclass(frozen=True)
class Reading:
    """One term."""

    label: str
    # The positions of its coefficients.
    columns: list[int]
    # 1 for a ratio or difference, more for a ratio of ratios, and 0 for neither.
    comparisons: int
    # If it compares nothing and is no mere baseline, why not, as in "is part of a curve".
    obstacle: str = ""
    # For each coefficient, such as "for each unit of age" or "for smoke yes against no".
    meanings: list[str] = field(default_factory=list)
    # Such as "where age is 0", for a term that an interaction contains.
    condition: str = ""
    # Of a term that is one factor, or one column that runs from 0 to 1.
    levels: tuple[str, ...] = ()
    # Whether some of its coefficients take up those of aliased columns.
    is_mixed: bool = False
    # Whether no other term is made from any of its columns.
    stands_alone: bool = False
    # Whether it is one variable.
    is_main: bool = False
    # Whether it is a factor whose only obstacle is that other terms are made from its column.
    is_step: bool = False


def readings(record: Record) -> list[Reading]:
    """How to read each of a fit's terms."""
    spec, estimates, parameters = record.spec, record.estimates, record.parameters
    is_aliased = np.isin(np.arange(len(estimates.finite)), estimates.aliased)
    # Aliased coefficients, and those that they trade off with.
    is_tied = np.asarray(estimates.null.any(axis=1))
    outcomes = [""]
    if isinstance(record.family, Multinomial):
        outcomes = [
            f" for {label} rather than {record.family.levels[0]}," for label in parameters.labels
        ]
    schema, predictors = spec.schema, spec.schema.predictors
    sources = [_columns_in(spec, p.expression) for p in predictors]
    # An exposure only turns a mean into a rate. Any other offset moves the mean with its column.
    shifts = [*spec.offsets, spec.arguments.get("offset")]
    offsets = [_columns_in(spec, text) for text in shifts if text and not _is_log(text)]
    uses = Counter(name for names in (*sources, *offsets) for name in names)
    held = Counter(i for term in schema.terms for i, _ in term)
    crossings = [term for term in schema.terms if len(term) > 1]
    has_baseline = record.has_constant or any(
        schema.is_categorical(term) and not any(c for _, c in term) for term in schema.terms
    )
    found, start = [], 0
    for term, label, width in zip(schema.terms, schema.term_labels, schema.widths, strict=True):
        columns = np.unique(parameters.places[:, start : start + width]).tolist()
        start += width
        compared = [part for part in term if part.contrasted or not predictors[part[0]].levels]
        shared = [name for i, _ in term for name in sorted(sources[i]) if uses[name] > 1]
        codings = {predictors[i].contrast for i, contrasted in term if contrasted} - {"treatment"}
        if all(_is_constant(spec, predictors[i].label) for i, _ in term):
            found.append(Reading(label, columns, 0))
            continue
        obstacle, is_alone = "", not shared and all(held[i] == 1 for i, _ in term)
        # With no baseline, columns of 0 and 1 may be the dummies of every level.
        if not compared or (
            not has_baseline and all(_levels(spec, predictors[i]) for i, _ in term)
        ):
            obstacle, is_alone = "gives each of its levels a baseline", False
        elif any(is_basis(predictors[i]) for i, _ in term):
            obstacle = "is a curve"
        elif shared:
            obstacle = f"cannot change apart from the other terms that are made from {shared[0]}"
        elif codings == {"diff"}:
            obstacle = "has diff contrasts, which compare each level with the one before it"
        elif codings:
            obstacle = f"has {min(codings)} contrasts, which compare no two levels"
        elif is_tied[columns].all():
            obstacle = "cannot be told apart from other terms in these data"
        if obstacle:
            is_step = bool(shared and not codings and len(compared) == len(term) == 1)
            is_step &= schema.is_categorical(term) and held[term[0].predictor] == 1
            reading = Reading(label, columns, 0, obstacle, stands_alone=is_alone, is_step=is_step)
            found.append(reading)
            continue
        condition = _condition(predictors, term, compared, crossings)
        meanings = [f"{outcome} {m}"[1:] for outcome in outcomes for m in _meanings(spec, term)]
        if (tied := is_tied[columns]).any():
            caveat = " (which aliasing mixes with other comparisons)"
            meanings = [m + caveat * bool(t) for m, t in zip(meanings, tied, strict=True)]
        levels = _levels(spec, predictors[term[0].predictor]) if len(term) == 1 else ()
        is_mixed = bool((tied & ~is_aliased[columns]).any())
        described = meanings, condition, levels, is_mixed, is_alone, len(term) == 1
        found.append(Reading(label, columns, len(compared), "", *described))
    return found


def _is_log(expression: str) -> bool:
    return isinstance(node := parse_expression(expression), Call) and node.function == "log"


def is_basis(predictor: PredictorVariable) -> bool:
    """Whether its columns are those of a spline or polynomial, whose unit means nothing."""
    node = parse_expression(predictor.expression)
    is_call = isinstance(node, Call) and node.function in ("poly", "ns", "bs")
    return predictor.n_columns > 1 or is_call


def by_coefficient(terms: list[Reading]) -> list[Reading]:
    """The term of each coefficient."""
    found = {column: term for term in terms for column in term.columns}
    return [found[column] for column in range(len(found))]


def variables_of(spec: DesignSpec) -> list[str]:
    """The columns behind the predictors, but for one of ones that stands in for the intercept."""
    known = (name for name in spec.column_names if name in spec.state.kinds)
    return [name for name in known if not _is_constant(spec, name)]


def _columns_in(spec: DesignSpec, expression: str) -> set[str]:
    return set(column_names(parse_expression(expression))).intersection(spec.state.kinds)


def _is_constant(spec: DesignSpec, name: str) -> bool:
    ends = spec.state.ranges.get(name)
    return not spec.schema.intercept and ends is not None and ends[0] == ends[1]


def _condition(
    predictors: tuple[PredictorVariable, ...],
    term: Term,
    compared: list[TermVariable],
    crossings: list[Term],
) -> str:
    """Where a term's comparisons hold, if other terms change them elsewhere."""
    own, moving = {i for i, _ in term}, {i for i, _ in compared}
    above = (other for other in crossings if moving <= {i for i, _ in other})
    partners = dict.fromkeys(part for other in above for part in other if part[0] not in own)
    places = dict.fromkeys(_baseline(predictors[i], contrasted) for i, contrasted in partners)
    if len(places) > 4:
        names = dict.fromkeys(predictors[i].label for i, _ in partners)
        return f"at the baselines of {listing(names, 4)}"
    return f"where {' and '.join(places)}" if places else ""


def _baseline(predictor: PredictorVariable, contrasted: bool) -> str:
    """The value of a variable at which its interactions vanish."""
    name = predictor.label
    if not predictor.levels:
        return f"{name} is 0" if predictor.n_columns == 1 else f"every column of {name} is 0"
    if not contrasted:
        return f"{name} is at its baseline"
    if predictor.contrast == "treatment":
        return f"{name} is {predictor.levels[0]}"
    return f"the levels of {name} are averaged"


def _levels(spec: DesignSpec, predictor: PredictorVariable) -> tuple[str, ...]:
    return predictor.levels or ("0", "1") * (spec.state.ranges.get(predictor.label) == [0, 1])


def _meanings(spec: DesignSpec, term: Term) -> list[str]:
    def phrases(predictor: PredictorVariable, contrasted: bool) -> list[str]:
        name, levels = predictor.label, _levels(spec, predictor)
        if not levels:
            unit = {"days": "day", "seconds": "second"}.get(spec.state.kinds.get(name, ""))
            return [f"for each {unit or 'unit'} of {name}"]
        if contrasted or not predictor.levels:
            return [f"for {name} {level} against {levels[0]}" for level in levels[1:]]
        return [f"where {name} is {level}" for level in levels]

    predictors = spec.schema.predictors
    choices = [phrases(predictors[i], contrasted) for i, contrasted in reversed(term)]
    # What is compared comes before where it holds.
    is_place = [bool(predictors[i].levels) and not contrasted for i, contrasted in term]
    order = sorted(range(len(term)), key=is_place.__getitem__)
    return [", ".join(picked[-1 - k] for k in order) for picked in product(*choices)]
