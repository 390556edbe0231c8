"""Give a model the labels that its user chose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from oddsmith.core.display import DisplayNames
from oddsmith.core.record import Record
from oddsmith.design.display_labels import Labels


def add_labels(record: Record, given: Labels, in_data: Sequence[str] = ()) -> None:
    """For a model that has just been fitted. Its training data, and so its refits, share them."""
    if given != Labels():
        record.spec.labels.add(record.display.matching(given, in_data))
        del vars(record)["display"]


def display_with(records: Sequence[Record], given: Labels) -> list[DisplayNames]:
    """The names of models in one table, which share their labels and get these further ones.

    The models themselves keep their own.
    """
    labels, used = Labels(), [name for record in records for name in record.spec.state.kinds]
    for record in reversed(records):
        labels.add(record.spec.labels.entries())
    for record in records:
        labels.add(record.display.matching(given, used))
    return [DisplayNames(replace(r.spec, labels=labels), r.parameters, r.outcome) for r in records]
