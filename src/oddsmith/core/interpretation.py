"""What each term's coefficients compare, and under what conditions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from oddsmith.arrays import Integers, Mask
from oddsmith.core.description import Description
from oddsmith.core.record import Record
from oddsmith.core.scale import Scale
from oddsmith.design.schema import PredictorVariable, TermVariable
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import listing
from oddsmith.formula import Call, column_names, parse_expression

Term = tuple[TermVariable, ...]


@dataclass(frozen=True, eq=False)
class Part:
    """Linear predictors that have the same terms and measure. Most models have one part."""

    scales: Sequence[Scale]
    # For each of the schema's terms that it has, the positions of the coefficients.
    terms: dict[int, list[int]]
    # The positions of its variables among the schema's predictors.
    variables: set[int]
    has_offset: bool


@dataclass(frozen=True)
class Interpretation:
    """How to read the coefficients of one term, in one part of a model."""

    part: Part
    # The term's label, and that label prefixed with the part's name if it has one.
    term: str
    label: str
    positions: list[int]
    # 1 for a ratio or difference, more for a ratio of ratios, and 0 for neither.
    order: int = 0
    # Why it compares nothing, as in "is a curve". Empty for an intercept.
    reason: str = ""
    # What each coefficient compares: "for each unit of age", "for smoke yes against no".
    contrasts: list[str] = field(default_factory=list)
    # Such as "where age is 0", for a term that an interaction contains.
    condition: str = ""
    # Of a term that is one factor, or one column that runs from 0 to 1.
    levels: tuple[str, ...] = ()
    # Whether some of its coefficients absorb those of aliased columns.
    absorbs_aliased: bool = False
    # Whether no other term is made from any of its columns.
    stands_alone: bool = False
    is_main_effect: bool = False
    # Whether it is a factor that would compare levels, were no other term made from its column.
    is_step: bool = False

    @property
    def scale(self) -> Scale:
        """That of its part."""
        return self.part.scales[0]

    @property
    def compares(self) -> bool:
        """Whether its coefficients are ratios or differences of some order."""
        return self.order > 0 or self.is_step


def parts_of(description: Description) -> list[Part]:
    """A model's linear predictors, grouped by `Scale.part`."""
    parameters, scales = description.record.parameters, description.scales
    schema, parts = parameters.schema, []
    for name in dict.fromkeys(scale.part for scale in scales):
        own = [k for k, scale in enumerate(scales) if scale.part == name]
        by_term: list[Integers] = np.split(parameters.places[own], np.cumsum(schema.widths), axis=1)
        terms = {
            index: np.unique(places).tolist()
            for index, places in enumerate(by_term[:-1])
            if (places >= 0).all()
        }
        variables = {i for index in terms for i, _ in schema.terms[index]}
        parts.append(
            Part([scales[k] for k in own], terms, variables, parameters.offsets[own[0]] != 0)
        )
    return parts


def interpret_terms(description: Description) -> list[Interpretation]:
    """How to read each term of each part of a model."""
    record = description.record
    return [term for part in parts_of(description) for term in _interpret(record, part)]


def _interpret(record: Record, part: Part) -> Iterator[Interpretation]:
    spec, estimates, schema = record.spec, record.estimates, record.spec.schema
    predictors, terms = schema.predictors, [schema.terms[index] for index in part.terms]
    is_aliased = np.isin(np.arange(len(estimates.finite)), estimates.aliased)
    # Aliased coefficients, and those that they are collinear with.
    is_collinear = np.asarray(estimates.null.any(axis=1))
    sources = {i: source_columns(spec, predictors[i].expression) for i in part.variables}
    # An exposure only turns a mean into a rate. Any other offset moves the mean with its column.
    shifts = [*spec.offsets, spec.arguments.get("offset")] * part.has_offset
    offsets = [source_columns(spec, text) for text in shifts if text and not _is_log(text)]
    column_uses = Counter(name for names in (*sources.values(), *offsets) for name in names)
    variable_uses = Counter(i for term in terms for i, _ in term)
    interactions = [term for term in terms if len(term) > 1]
    has_baseline = record.has_constant or any(
        schema.is_categorical(term) and not any(c for _, c in term) for term in terms
    )
    name = part.scales[0].part
    for term, (index, positions) in zip(terms, part.terms.items(), strict=True):
        label = schema.term_labels[index]
        identity = part, label, f"{name}:{label}" if name else label, positions
        if all(_is_constant(spec, predictors[i].label) for i, _ in term):
            yield Interpretation(*identity)
            continue
        compared = [v for v in term if v.contrasted or not predictors[v.predictor].levels]
        shared = [c for i, _ in term for c in sorted(sources[i]) if column_uses[c] > 1]
        codings = {predictors[i].contrast for i, contrasted in term if contrasted} - {"treatment"}
        reason, is_alone = "", not shared and all(variable_uses[i] == 1 for i, _ in term)
        # With no baseline, columns of 0 and 1 may be the dummies of every level.
        if not compared or (
            not has_baseline and all(_levels(spec, predictors[i]) for i, _ in term)
        ):
            reason, is_alone = "gives each of its levels a baseline", False
        elif any(is_basis(predictors[i]) for i, _ in term):
            reason = "is a curve"
        elif shared:
            reason = f"cannot change apart from the other terms that are made from {shared[0]}"
        elif codings == {"diff"}:
            reason = "has diff contrasts, which compare each level with the one before it"
        elif codings:
            reason = f"has {min(codings)} contrasts, which compare no two levels"
        elif is_collinear[positions].all():
            reason = "cannot be told apart from other terms in these data"
        if reason:
            is_step = bool(shared and not codings and len(compared) == len(term) == 1)
            is_step &= schema.is_categorical(term) and variable_uses[term[0].predictor] == 1
            yield Interpretation(*identity, reason=reason, stands_alone=is_alone, is_step=is_step)
            continue
        contrasts = [
            f"{qualifier}, {contrast}" if qualifier else contrast
            for qualifier in dict.fromkeys(scale.qualifier for scale in part.scales)
            for contrast in _contrasts(spec, term)
        ]
        if (collinear := is_collinear[positions]).any():
            caveat = " (which aliasing mixes with other comparisons)"
            contrasts = [c + caveat * bool(k) for c, k in zip(contrasts, collinear, strict=True)]
        yield Interpretation(
            *identity,
            order=len(compared),
            contrasts=contrasts,
            condition=_condition(predictors, term, compared, interactions),
            levels=_levels(spec, predictors[term[0].predictor]) if len(term) == 1 else (),
            absorbs_aliased=bool((collinear & ~is_aliased[positions]).any()),
            stands_alone=is_alone,
            is_main_effect=len(term) == 1,
        )


def are_comparisons(record: Record, terms: Iterable[Interpretation]) -> Mask:
    """For each parameter, whether it makes the comparison that its name says."""
    compares = np.zeros(len(record.parameters), bool)
    for term in terms:
        compares[term.positions] = term.compares
    return compares & ~np.asarray(record.estimates.null.any(axis=1))


def are_ratios(record: Record, terms: Iterable[Interpretation]) -> Mask:
    """For each parameter, whether its exponential is the ratio that its name says."""
    return are_comparisons(record, (term for term in terms if term.scale.ratio))


def _is_log(expression: str) -> bool:
    return isinstance(node := parse_expression(expression), Call) and node.function == "log"


def is_basis(predictor: PredictorVariable) -> bool:
    """Whether its columns are those of a spline or polynomial, whose unit means nothing."""
    node = parse_expression(predictor.expression)
    is_call = isinstance(node, Call) and node.function in ("poly", "ns", "bs")
    return predictor.n_columns > 1 or is_call


def by_position(terms: Iterable[Interpretation]) -> dict[int, Interpretation]:
    """The term of each coefficient. An ancillary parameter has none."""
    return {position: term for term in terms for position in term.positions}


def variables_of(spec: DesignSpec) -> list[str]:
    """The columns behind the predictors, but for one of ones that stands in for the intercept."""
    known = (name for name in spec.column_names if name in spec.state.kinds)
    return [name for name in known if not _is_constant(spec, name)]


def source_columns(spec: DesignSpec, expression: str) -> set[str]:
    """The columns of the data that an expression reads."""
    return set(column_names(parse_expression(expression))).intersection(spec.state.kinds)


def _is_constant(spec: DesignSpec, name: str) -> bool:
    ends = spec.state.ranges.get(name)
    return not spec.schema.intercept and ends is not None and ends[0] == ends[1]


def _condition(
    predictors: tuple[PredictorVariable, ...],
    term: Term,
    compared: list[TermVariable],
    interactions: list[Term],
) -> str:
    """Where a term's comparisons hold, if other terms change them elsewhere."""
    own, changing = {i for i, _ in term}, {i for i, _ in compared}
    above = (other for other in interactions if changing <= {i for i, _ in other})
    partners = dict.fromkeys(part for other in above for part in other if part[0] not in own)
    baselines = dict.fromkeys(_baseline(predictors[i], contrasted) for i, contrasted in partners)
    if len(baselines) > 4:
        names = dict.fromkeys(predictors[i].label for i, _ in partners)
        return f"at the baselines of {listing(names, 4)}"
    return f"where {' and '.join(baselines)}" if baselines else ""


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


def _contrasts(spec: DesignSpec, term: Term) -> list[str]:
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
    is_condition = [bool(predictors[i].levels) and not contrasted for i, contrasted in term]
    order = sorted(range(len(term)), key=is_condition.__getitem__)
    return [", ".join(picked[-1 - k] for k in order) for picked in product(*choices)]
