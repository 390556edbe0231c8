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


def display_with(record: Record, given: Labels, in_data: Sequence[str] = ()) -> DisplayNames:
    """A model's names with further labels, which the model itself does not get."""
    labels = Labels()
    labels.add([*record.spec.labels.entries(), *record.display.matching(given, in_data)])
    return DisplayNames(replace(record.spec, labels=labels), record.parameters, record.outcome)
