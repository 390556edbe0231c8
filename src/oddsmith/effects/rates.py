"""Effects on a rate: every row gets the same exposure, and is weighted by the one that it had."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.exposure import Exposure
from oddsmith.design.population import Population
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Family, Link
from oddsmith.formula import column_names, parse_expression


@dataclass(frozen=True)
class Rates:
    """The unit of exposure for which means are given."""

    exposure: Exposure
    # The exposure that every row is given.
    unit: float
    # The roles, "exposure" or "offset", whose argument was a number that sets the unit.
    constants: tuple[str, ...]
    # Offset-only columns that the caller fixes at a value, so that their offsets are kept.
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
