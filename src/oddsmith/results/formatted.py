"""Tables that are laid out one way for programs, and another for readers."""

from abc import ABC, abstractmethod

from oddsmith.results.table import Table


class Formatted(Table, ABC):
    """Its columns, CSV, JSON and frames hold numbers. Its other forms are set out for reading."""

    @abstractmethod
    def formatted(self) -> Table:
        """The table as it is printed."""

    def to_text(self) -> str:
        return self.formatted().to_text()

    def to_markdown(self) -> str:
        return self.formatted().to_markdown()

    def to_latex(self) -> str:
        return self.formatted().to_latex()

    def to_html(self) -> str:
        return self.formatted().to_html()

    def _abridged(self) -> Table:
        return self.formatted()._abridged()
