"""Which of a model's offsets are the logarithm of an exposure, so that it is a model of rates."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.population import Population
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Family, Link
from oddsmith.formula import Call, Node, column_names, parse_expression


def scales_mean(family: Family, link: Link) -> bool:
    """Whether a mean is the exposure times a rate. A probability is not."""
    return link.name == "log" and not family.has_trials


@dataclass(frozen=True)
class Exposure:
    """The offsets that add up to a model's log exposure."""

    # Their positions among a population's offsets: the formula's, `offset=`, then `exposure=`.
    positions: tuple[int, ...]
    # Whether the model has other offsets, which are part of the rate.
    has_other_offsets: bool
    scales_mean: bool
    label: str
    columns: frozenset[str]

    @classmethod
    def of(cls, spec: DesignSpec, family: Family, link: Link) -> Exposure | None:
        """`exposure=` and offsets written as log(t), or else the offset of a model of counts."""
        arguments = spec.arguments
        texts = [*spec.offsets, *[arguments.get("offset")] * ("offset" in arguments)]
        if link.name not in ("log", "cloglog") or not (texts or "exposure" in arguments):
            return None
        nodes = [parse_expression(text) if text else None for text in texts]
        labels = {
            k: node.children[0].label for k, node in enumerate(nodes) if node and is_log(node)
        }
        if "exposure" in arguments:
            labels[len(texts)] = arguments["exposure"] or "exposure"
        elif not sum(spec.schema.widths):
            # With no coefficients, the offsets cannot all be exposure: they are the prediction.
            labels = labels if len(labels) < len(texts) else {}
        elif not labels and family.models_rates:
            labels = {
                k: f"exp({text or 'offset'})"
                for k, (text, node) in enumerate(zip(texts, nodes, strict=True))
                if node is None or set(column_names(node)).isdisjoint(spec.column_names)
            }
        if not labels:
            return None
        has_others = len(labels) < len(texts) + ("exposure" in arguments)
        texts.append(arguments.get("exposure"))
        own = (parse_expression(text) for k in labels if (text := texts[k]))
        columns = frozenset(name for node in own for name in column_names(node))
        return cls(
            tuple(labels),
            has_others,
            scales_mean(family, link),
            " × ".join(labels.values()),
            columns,
        )

    def logarithm(self, rows: Population) -> Floats:
        """The log exposure of each row."""
        return replace(rows, offsets=tuple(rows.offsets[k] for k in self.positions)).offset()


def is_log(node: Node) -> bool:
    """Whether an offset is written as the logarithm of some columns."""
    is_call = isinstance(node, Call) and node.function in ("log", "np.log")
    return is_call and len(node.children) == 1 and bool(column_names(node))


@dataclass(frozen=True)
class Rates:
    """Turns rows into rates: each gets the same exposure, and counts for the one that it had."""

    exposure: Exposure
    # The exposure that every row is given.
    unit: float
    # The roles, "exposure" or "offset", whose argument was a number that sets the unit.
    constants: tuple[str, ...]
    # Columns that are no predictors and that the caller holds at a value, so their offsets stay.
    held: Collection[str]

    @classmethod
    def of(
        cls,
        spec: DesignSpec,
        family: Family,
        link: Link,
        given: Mapping[str, object],
        varied: Collection[str] = (),
        held: Collection[str] = (),
    ) -> Rates | None:
        """None where the means are to stay those of the rows.

        That is so with no exposure, for probabilities unless a unit is chosen, and where the
        effect of the exposure itself is asked for.
        """
        if (exposure := Exposure.of(spec, family, link)) is None:
            return None
        roles = ["exposure"]
        if "offset" in spec.arguments and len(spec.offsets) in exposure.positions:
            roles.append("offset")
        numbers = {role: n for role in roles if (n := _constant(given.get(role))) is not None}
        in_offsets = exposure.columns.difference(spec.column_names)
        if not (numbers or (exposure.scales_mean and in_offsets.isdisjoint(varied))):
            return None
        unit = numbers.get("exposure", 1.0) * float(np.exp(numbers.get("offset", 0.0)))
        if not 0 < unit < np.inf:
            raise OddsmithError(
                Advice(
                    f"An exposure must be above 0, not {unit:g}. Give exposure=1 for rates.",
                    exposure=1,
                )
            )
        return cls(exposure, unit, tuple(numbers), in_offsets.intersection(held))

    def overrides(self, given: Mapping[str, object]) -> dict[str, object]:
        """The arguments with which to read the rows, so that they keep their own exposure."""
        return {**given, **dict.fromkeys(self.constants)}

    def applied(self, rows: Population, reweight: bool) -> Population:
        """The rows at the unit of exposure, and if `reweight`, weighted by their own."""
        weights = rows.weights * np.exp(self.exposure.logarithm(rows)) if reweight else rows.weights
        offsets = [
            node
            for k, node in enumerate(rows.offsets)
            if k not in self.exposure.positions or any(n in self.held for n in column_names(node))
        ]
        offsets += [parse_expression(f"log({self.unit!r})")] * (self.unit != 1)
        # Without the exposure's columns, far more rows are identical and can be collapsed.
        used = {*rows.spec.column_names, *(n for node in offsets for n in column_names(node))}
        columns = {name: column for name, column in rows.columns.items() if name in used}
        return replace(rows, columns=columns, offsets=tuple(offsets), weights=weights)


def _constant(value: object) -> float | None:
    """An argument's value if it is one number, which the command line gives as text."""
    if not isinstance(value, str | int | float | np.integer | np.floating):
        return None
    try:
        return float(value)
    except ValueError:
        return None
