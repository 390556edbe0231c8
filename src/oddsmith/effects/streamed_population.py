"""The rows that `Fit.effects` averages over, for a fit to data that are read in chunks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.data import Column, Factor, Source
from oddsmith.data.files.text.text_file import concatenate
from oddsmith.design.new_data import read_sizes
from oddsmith.design.population import Population, take
from oddsmith.design.rereading import read_population
from oddsmith.design.streaming.chunks import ChunkReader, StreamedData
from oddsmith.effects.focal_variable import labels_of
from oddsmith.effects.grouping import (
    NO_ROWS,
    TargetPopulation,
    Usable,
    case_control_note,
    groups_of,
    lost_note,
    usable,
)
from oddsmith.effects.rates import Rates
from oddsmith.errors import DataError, uncounted
from oddsmith.formula import column_names, parse_expression


@uncounted()
def streamed_population(
    streamed: StreamedData,
    formula: str,
    by: list[str],
    given: Mapping[str, Any],
    rates: Rates | None,
) -> TargetPopulation:
    """Examples of the rows, and a stream of them all. `given` holds no arrays."""
    source, texts = streamed.source, [v for v in given.values() if isinstance(v, str)]
    named = ([t] if source.find(t) else column_names(parse_expression(t)) for t in texts)
    chunks = streamed.chunks([*by, *(name for names in named for name in names)])
    rows = _Rows(streamed.reader, formula, by, given, rates, {})
    groups: dict[str, Column] = {}
    notes: list[str] = []
    if by or texts:
        excerpts, lost = zip(*chunks.each(rows.examples), strict=True)
        if not (found := [excerpt for excerpt in excerpts if len(excerpt)]):
            raise DataError(NO_ROWS)
        examples = concatenate(found)
        columns = {name: examples.labels(name) for name in by}
        first = groups_of(columns)[1] if by else np.zeros(0, np.intp)
        groups = {name: take(column, first) for name, column in columns.items()}
        rows, notes = replace(rows, groups=groups), list(lost_note(sum(lost)))
    population = replace(rows, by=[], given=dict.fromkeys(given)).read(streamed.excerpt).population
    if by:
        population = replace(population, groups=rows.numbered(np.zeros(len(population), np.intp)))
    notes += case_control_note(streamed.reader.spec, given["weights"] is None)
    return TargetPopulation(population, groups, notes, chunks.map(rows.population), rates)


@dataclass(frozen=True)
class _Rows:
    """Reads the rows of one chunk."""

    reader: ChunkReader
    formula: str
    by: list[str]
    given: Mapping[str, Any]
    rates: Rates | None
    # The value of each `by` column in each of the groups of all the chunks, once that is known.
    groups: Mapping[str, Column]

    def read(self, chunk: Source) -> Usable:
        spec, given = self.reader.spec, self.given
        _, inputs, per_row = self.reader.rows(chunk)
        kept = np.arange(len(chunk)) if inputs.used_rows is None else inputs.used_rows
        sizes = [per_row[role] for role in ("weights", "trials", "frequency") if role in per_row]
        if spec.case_control and len(kept):
            sizes.append(spec.case_control.weights(per_row["y"]))
        if given["weights"] is not None:
            own: Any = read_sizes(spec, self.formula, chunk, ["weights"], given)["weights"]
            sizes = [own[kept], per_row.get("frequency", np.ones(len(kept)))]
        weights = np.prod([np.ones(len(kept)), *sizes], axis=0)
        population = read_population(spec, chunk, given, inputs.used_rows, weights)
        if self.rates:
            population = self.rates.applied(population, reweight=given["weights"] is None)
        found = usable(
            population, {name: take(self._labels(chunk, name), kept) for name in self.by}
        )
        return found._replace(rows=kept[found.rows])

    def _labels(self, chunk: Source, name: str) -> Column:
        known = self.groups.get(name)
        if not (isinstance(known, Factor) and known.kind == "text"):
            return chunk.labels(name)
        column = chunk.text(name, known.levels)
        is_loose = chunk.ignores_case and isinstance(column, Factor)
        return column.match_case(known.levels) if is_loose else column  # type: ignore[union-attr]

    def examples(self, chunk: Source) -> tuple[Source, int]:
        """A row of each group, and how many rows cannot be used."""
        found = self.read(chunk)
        rows = groups_of(found.columns)[1] if self.by and len(found.rows) else slice(1)
        return chunk.take_rows(found.rows[rows], self.by), found.lost

    def population(self, chunk: Source) -> Population:
        found = self.read(chunk)
        if not (self.by and len(found.rows)):
            return found.population.collapsed() if len(found.rows) else found.population
        codes, examples = groups_of(found.columns)
        place = {labels: k for k, labels in enumerate(_combinations(self.groups))}
        own = _combinations({name: take(c, examples) for name, c in found.columns.items()})
        codes = np.array([place[labels] for labels in own])[codes]
        return replace(found.population, groups=self.numbered(codes)).collapsed()

    def numbered(self, codes: Any) -> Factor:
        return Factor(codes, ("",) * len(self.groups[self.by[0]]))


def _combinations(columns: Mapping[str, Column]) -> list[tuple[str, ...]]:
    return list(zip(*(labels_of(column, name) for name, column in columns.items()), strict=True))
