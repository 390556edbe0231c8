"""A progress bar for long work, shown only on a terminal and only once the work has lasted."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# Work that ends within this many seconds shows nothing, and never loads Rich.
_PATIENCE = 0.7
# Held by the one bar that is showing. Work nested in other work shows none of its own.
_terminal = threading.Lock()


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Give a function to call, from any thread, each time that one of `total` parts is done.

    Once the block is left, by Ctrl-C or any other way, the bar is erased and that function raises
    `KeyboardInterrupt`, which stops the threads that are still at work.
    """
    with meter() as shown:
        shown.begin(description, total)
        yield shown.advance


@contextmanager
def meter() -> Iterator["Meter"]:
    """Like `progress`, for work in several stages."""
    shown = Meter()
    with shown.resources:
        if sys.stderr is not None and sys.stderr.isatty() and _terminal.acquire(blocking=False):
            shown.resources.callback(_terminal.release)
            shown.due = time.monotonic() + _PATIENCE
        try:
            yield shown
        finally:
            with shown.lock:
                shown.closed = True


class Meter:
    """How far the current stage has got."""

    def __init__(self) -> None:
        self.description, self.stages = "", 0
        self.total: int | None = None
        self.resources, self.lock = ExitStack(), threading.Lock()
        self.done, self.due, self.closed = 0, float("inf"), False
        self.bar: Any = None

    def begin(self, description: str, total: int | None) -> None:
        self.description, self.total, self.done = description, total, 0
        self.stages += 1
        if self.bar is not None:
            self.bar.reset(self.bar.task_ids[0], description=description, total=total)

    def advance(self, amount: int = 1) -> None:
        with self.lock:
            if self.closed:
                raise KeyboardInterrupt
            self.done += amount
            if self.bar is not None:
                self.bar.update(self.bar.task_ids[0], completed=self.done)
            elif time.monotonic() > self.due:
                self._show()

    def _show(self) -> None:
        from rich import progress as parts
        from rich.console import Console

        self.bar = parts.Progress(
            parts.TextColumn("{task.description}", markup=False),
            parts.BarColumn(),
            parts.TaskProgressColumn(
                "{task.completed:,.0f}/{task.total:,.0f}", "{task.completed:,.0f}"
            ),
            parts.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.bar.add_task(self.description, total=self.total, completed=self.done)
        self.resources.callback(self.bar.stop)
        self.bar.start()
