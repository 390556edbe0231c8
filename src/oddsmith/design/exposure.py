"""Which of a model's offsets are the logarithm of an exposure, so that it is a model of rates."""

from __future__ import annotations

from dataclasses import dataclass, replace

from oddsmith.arrays import Floats
from oddsmith.design.frame.model_frame import log_exposures
from oddsmith.design.population import Population
from oddsmith.design.spec import DesignSpec
from oddsmith.families import Family, Link
from oddsmith.formula import column_names, parse_expression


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
        arguments, has_exposure = spec.arguments, "exposure" in spec.arguments
        texts = [*spec.offsets, *[arguments.get("offset")] * ("offset" in arguments)]
        if link.name not in ("log", "cloglog") or not (texts or has_exposure):
            return None
        nodes = [parse_expression(text) if text else None for text in texts]
        has_coefficients = any(spec.schema.widths)
        allow_plain = has_coefficients and family.models_rates and not has_exposure
        labels = log_exposures(nodes, spec.column_names, allow_plain)
        if has_exposure:
            labels[len(nodes)] = (text := arguments["exposure"]) or "exposure"
            nodes.append(parse_expression(text) if text else None)
        elif not labels or not (has_coefficients or len(labels) < len(nodes)):
            # With no coefficients, the offsets cannot all be exposure: they are the prediction.
            return None
        columns = frozenset(name for k in labels if (n := nodes[k]) for name in column_names(n))
        has_others, label = len(labels) < len(nodes), " × ".join(labels.values())
        return cls(tuple(labels), has_others, scales_mean(family, link), label, columns)

    def logarithm(self, rows: Population) -> Floats:
        """The log exposure of each row."""
        return replace(rows, offsets=tuple(rows.offsets[k] for k in self.positions)).offset()
