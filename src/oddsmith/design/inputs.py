"""What a formula and its arguments ask of the data, and the values that some rows give."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Factor, Source
from oddsmith.design.clusters import cluster_input
from oddsmith.design.exposure import is_log
from oddsmith.design.response import Response, Where, read_counts, read_response, require
from oddsmith.design.rows import Input, RowCounts, usable_rows
from oddsmith.design.spec import (
    argument_input,
    argument_node,
    input_of,
    numeric_input,
    total_offset,
)
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Family
from oddsmith.formula import Call, Formula, Name, Node, column_names, parse_formula
from oddsmith.formula.evaluator import Evaluator


@dataclass(frozen=True)
class Request:
    """A parsed formula, with the arguments that came with it."""

    formula: Formula
    family: Family | None
    event: object
    # The weights, offset, cluster and so on, and the expression of each, or None for an array.
    arguments: Mapping[str, object]
    nodes: Mapping[str, Node | None]
    # Whether an offset may be the logarithm of an exposure.
    has_log_link: bool
    # The formulas of any other linear predictors. All formulas have the same `variables`.
    further: tuple[Formula, ...] = ()

    @classmethod
    def of(
        cls,
        text: str,
        source: Source,
        family: Family | None,
        event: object,
        arguments: Mapping[str, object],
        has_log_link: bool,
        further: Sequence[str] = (),
    ) -> Request:
        nodes = {role: argument_node(value, source) for role, value in arguments.items()}
        argument_nodes = [node for node in nodes.values() if node is not None]
        formula = _parse(text, source, argument_nodes)
        others = [_parse(f"{formula.response.text} {t}", source, argument_nodes) for t in further]
        if others:
            formula, *others = _with_joint_variables([formula, *others], source)
        return cls(formula, family, event, arguments, nodes, has_log_link, tuple(others))

    @property
    def used(self) -> list[int]:
        """The positions of the formula's variables that some term holds."""
        terms = (term for formula in (self.formula, *self.further) for term in formula.terms)
        return sorted({position for term in terms for position in term})

    def expressions(self) -> Iterator[Node]:
        """All that is evaluated but the clusters, in the order in which `read` does it."""
        yield from (node for role, node in self.nodes.items() if node and role != "cluster")
        yield self.formula.response
        yield from self.formula.offsets
        yield from (self.formula.variables[position] for position in self.used)

    def names_in(self, source: Source) -> list[str]:
        """The columns that are mentioned, as the source spells them. `pi` need not be one."""
        nodes = [*self.expressions(), *filter(None, [self.nodes.get("cluster")])]
        found = (source.find(name) for node in nodes for name in column_names(node))
        return list(dict.fromkeys(filter(None, found)))

    def read(self, evaluator: Evaluator) -> Inputs:
        """Evaluate everything on the evaluator's source, and find the rows that can be used."""
        source, formula, arguments = evaluator.source, self.formula, self.arguments
        grouping = cluster_input(arguments["cluster"], source) if "cluster" in arguments else None
        extras = {
            role: argument_input(evaluator, role, arguments[role], node)
            for role, node in self.nodes.items()
            if role != "cluster"
        }
        evaluator.counts = counts = _counts(extras, source.where)
        outcomes = _outcome_inputs(formula.response, evaluator, extras, self.event)
        weightless = _weightless(outcomes, extras)
        if weightless is not None:
            evaluator.counts = np.where(weightless, 0.0, 1.0 if counts is None else counts)
        offsets = [numeric_input(evaluator, node) for node in formula.offsets]
        evaluator.sizes = lambda: self._sizes(outcomes, offsets, extras)
        predictors = [input_of(evaluator, formula.variables[position]) for position in self.used]
        everything = [*outcomes, *predictors, *offsets, *extras.values()]
        kept, row_counts = usable_rows([*everything, *filter(None, [grouping])], weightless, source)
        return Inputs(
            outcomes, predictors, offsets, extras, grouping, kept, row_counts, source.where
        )

    def _sizes(
        self, outcomes: list[Input], offsets: list[Input], extras: dict[str, Input]
    ) -> tuple[Floats | None, bool]:
        """What adds up when rows are pooled, and whether it is an amount and not a count."""
        sizes = [extras["trials"].numbers] if "trials" in extras else []
        if len(outcomes) > 1:
            sizes = [outcomes[0].numbers + outcomes[1].numbers]
        is_amount = self.family is not None and not self.family.has_trials
        # Weights of 0 and 1 only choose rows.
        if (item := extras.get("weights")) and np.any((item.numbers > 0) & (item.numbers != 1)):
            sizes.append(item.numbers)
            is_amount |= bool(np.any(item.numbers % 1 > 0))
        if self.family is not None and self.family.pools_exposure and self.has_log_link:
            sizes += [extras["exposure"].numbers] if "exposure" in extras else []
            nodes = [*self.formula.offsets, self.nodes.get("offset")]
            pairs = zip(nodes, [*offsets, extras.get("offset")], strict=True)
            given = [(node, item) for node, item in pairs if item]
            logs = [item for node, item in given if node and is_log(node)]
            if not logs and "exposure" not in extras:
                # A column of logarithms, by the rule of `Exposure.of`.
                terms = {n for k in self.used for n in column_names(self.formula.variables[k])}
                logs = [
                    item for node, item in given if not node or terms.isdisjoint(column_names(node))
                ]
            sizes += [np.exp(item.numbers) for item in logs]
        if not sizes:
            return None, False
        return np.nan_to_num(np.prod(sizes, axis=0), posinf=0), is_amount


@dataclass(frozen=True)
class Inputs:
    """The value of each expression in some rows."""

    # The response, or the successes and failures.
    outcomes: list[Input]
    predictors: list[Input]
    offsets: list[Input]
    extras: dict[str, Input]
    grouping: Input | None
    # The positions of the rows to use, or None for all.
    kept: Integers | None
    row_counts: RowCounts
    where: Where

    def usable(self) -> Inputs:
        """The rows to use, and no others. The grouping stays as it is."""
        if (kept := self.kept) is None:
            return self
        return replace(
            self,
            outcomes=[item.take(kept) for item in self.outcomes],
            predictors=[item.take(kept) for item in self.predictors],
            offsets=[item.take(kept) for item in self.offsets],
            extras={role: item.take(kept) for role, item in self.extras.items()},
            where=lambda row: self.where(int(kept[row])),
        )

    def count_observations(self) -> float:
        """The `usable` rows, each counted by its trials and frequency."""
        repeats = [self.extras[r].numbers for r in ("trials", "frequency") if r in self.extras]
        if len(self.outcomes) > 1:
            repeats.append(self.outcomes[0].numbers + self.outcomes[1].numbers)
        return float(np.prod(repeats, axis=0).sum()) if repeats else self.row_counts.used

    def response(self, family: Family | None, event: object) -> Response:
        """The response as numbers that suit the family."""
        first, last, where = self.outcomes[0], self.outcomes[-1], self.where
        if (trials := self.extras.get("trials")) is not None:
            names = [first.name, trials.name]
            return read_counts(names, first.numbers, trials.numbers, family, where)
        if first is last:
            response = read_response(first.name, first.variable, family, event, where)
            if self.offsets or self.extras.keys() & {"offset", "exposure"}:
                return replace(response, outcome=response.outcome.with_offset(response.family))
            return response
        rule = "A count of failures cannot be negative."
        require(last.numbers >= 0, last.numbers, last.name, where, rule)
        total = last.name.removesuffix(f" - {first.name}")
        names = [first.name, total if total != last.name else f"{first.name} + {last.name}"]
        return read_counts(names, first.numbers, first.numbers + last.numbers, family, where)

    def per_row(self, y: Floats, trials: Floats | None) -> dict[str, Floats]:
        """The fields of a `Block` other than its design."""
        extras, exposure = self.extras, None
        if (item := extras.get("exposure")) is not None:
            exposure = item.numbers
            rule = "With no exposure the response must be 0. Correct or remove the row."
            require(exposure > 0, exposure, item.name, self.where, rule)
        parts = [item.numbers for item in (*self.offsets, extras.get("offset")) if item is not None]
        fields = {"y": y, "trials": trials, "offset": total_offset(parts, exposure)}
        fields |= {
            role: extras[role].numbers for role in ("weights", "frequency") if role in extras
        }
        return {name: values for name, values in fields.items() if values is not None}


def _parse(text: str, source: Source, argument_nodes: list[Node]) -> Formula:
    def other_columns(in_response: set[str]) -> list[str]:
        # A column that serves as weights or exposure is not meant to be a predictor as well.
        taken = in_response.union(*map(column_names, argument_nodes))
        found = {source.find(name) for name in taken}
        return [name for name in source.variable_names if name not in found]

    formula = parse_formula(text, other_columns, source.find)
    for node in formula.variables:
        if isinstance(node, Name):
            source.resolve(node.name)  # even if only subtracted, where a typo would go unseen
    return formula


def _with_joint_variables(formulas: list[Formula], source: Source) -> list[Formula]:
    """The formulas, with terms that refer to one list of all their variables."""
    for formula in formulas[1:]:
        for offset in formula.offsets:
            raise offset.place.error(
                "Only the main formula can have an offset. Move it there, or use its column as a "
                "predictor here."
            )

    def key(node: Node) -> object:
        return (source.find(node.name),) if isinstance(node, Name) else node.text

    nodes: dict[object, Node] = {}
    for formula in formulas:
        for node in formula.variables:
            nodes.setdefault(key(node), node)
    index = {name: position for position, name in enumerate(nodes)}

    def renumbered(formula: Formula) -> Formula:
        positions = [index[key(node)] for node in formula.variables]
        terms = tuple(tuple(sorted(positions[k] for k in term)) for term in formula.terms)
        return replace(formula, variables=tuple(nodes.values()), terms=terms)

    return list(map(renumbered, formulas))


def _counts(extras: dict[str, Input], where: Where) -> Floats | None:
    """Check the weights, and give the number of times that each row counts in learning."""
    counts = None
    for role in ("frequency", "weights", "trials", "exposure"):
        if (item := extras.get(role)) is None:
            continue
        values = item.numbers
        rule = f"The {role} cannot be negative. Correct or remove the row."
        require(~(values < 0), values, item.name, where, rule)
        if role == "frequency":
            rule = Advice(
                "A frequency is a whole number of repeats. For other weights, use weights=.",
                weights=None,
            )
            require(~(values % 1 > 0), values, item.name, where, rule)
            counts = np.nan_to_num(values, posinf=1)
    return counts


def _outcome_inputs(
    node: Node, evaluator: Evaluator, extras: dict[str, Input], event: object
) -> list[Input]:
    """The response, or the successes and failures."""
    is_pair = isinstance(node, Call) and node.function == "cbind"
    if not is_pair and "trials" not in extras:
        return [input_of(evaluator, node)]
    if event is not None:
        raise OddsmithError("event= is for a response of labels, not for counts of successes.")
    if not is_pair:
        return [numeric_input(evaluator, node)]
    if len(node.children) != 2:
        raise node.place.error("cbind() takes two columns: the successes and the failures.")
    if "trials" in extras:
        raise OddsmithError("cbind() already gives the trials, so leave out trials=.")
    return [numeric_input(evaluator, child) for child in node.children]


def _weightless(outcomes: list[Input], extras: dict[str, Input]) -> Mask | None:
    """Rows that carry no information: no weight, or nothing seen in no trials or exposure."""
    masks = [extras[role].numbers == 0 for role in ("weights", "frequency") if role in extras]
    sizes = [*outcomes[1:], *(extras[role] for role in ("trials", "exposure") if role in extras)]
    if sizes and not isinstance(outcomes[0].variable, Factor):
        masks += [(item.numbers == 0) & (outcomes[0].numbers == 0) for item in sizes]
    return np.logical_or.reduce(masks) if any(mask.any() for mask in masks) else None
