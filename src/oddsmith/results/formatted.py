"""Tables that are laid out one way for programs, and another for readers."""

from abc import abstractmethod

from oddsmith.results.formats import TextFormat
from oddsmith.results.table import Table


class Formatted(Table):
    """Its columns, CSV, JSON and frames hold numbers. Its other forms are set out for reading."""

    @abstractmethod
    def formatted(self) -> Table:
        """The table as it is printed."""

    def _render(self, form: TextFormat) -> str:
        return self.formatted()._render(form)

    def _abridged(self) -> Table:
        return self.formatted()._abridged()
