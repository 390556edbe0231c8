"""Writing a result to a file."""

import os
import secrets
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oddsmith.errors import OddsmithError

_DATA_SUFFIXES = frozenset(
    """.csv .tsv .tab .txt .dat .data .gz .parquet .pq .arrow .feather .ipc .xlsx .xlsm .xlsb .xls
    .ods .dta .sav .zsav .por .sas7bdat .xpt""".split()  # noqa: SIM905
)


def as_path(path: object, error: type[OddsmithError]) -> Path:
    """The path that a user gave, with `~` expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise error(f"Cannot use {path!r:.60} as the path of a file.")
    return Path(os.path.expanduser(path))


def protect_inputs(
    output: str | os.PathLike[str] | None,
    *inputs: str | None,
    error: type[OddsmithError] = OddsmithError,
) -> None:
    """Refuse to write over a file that was read, by whatever name or link."""
    if output and os.path.isfile(target := as_path(output, error)):
        for name in map(os.path.expanduser, filter(None, inputs)):
            if os.path.exists(name) and os.path.samefile(target, name):
                raise error(
                    f"Writing {os.fspath(output)!r} would replace an input. Choose another name."
                )


def protect_data(
    output: str | os.PathLike[str], signature: bytes, error: type[OddsmithError] = OddsmithError
) -> None:
    """Refuse to write over any data file, since a frame does not say which one it came from.

    A file that starts with `signature` is an earlier output of the same kind, whatever its name.
    """
    target = Path(os.path.realpath(as_path(output, error)))
    if target.suffix.lower() in _DATA_SUFFIXES and os.path.isfile(target):
        with suppress(OSError), target.open("rb") as file:
            if file.read(len(signature)) not in (signature, b""):
                raise error(
                    f"Writing {os.fspath(output)!r} would replace a data file. Choose another name."
                )


def write_whole(
    path: str | os.PathLike[str],
    content: str | bytes | Iterable[bytes],
    error: type[OddsmithError] = OddsmithError,
) -> None:
    """Write atomically: to a temporary file beside the target, which is then renamed."""
    target = as_path(path, error)
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    pieces = [data] if isinstance(data, bytes) else data
    try:
        if target.exists() and not target.is_file():
            with target.open("wb") as file:  # a pipe or a device, which renaming would destroy
                file.writelines(pieces)
        else:
            _replace(Path(os.path.realpath(target)), pieces)
    except OSError as problem:
        raise error(f"Cannot write {os.fspath(path)!r}: {problem.strerror}.") from None


def _replace(target: Path, pieces: Iterable[bytes]) -> None:
    temporary = target.parent / f".{secrets.token_hex(8)}.tmp"
    with _removed_after(temporary):
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


@contextmanager
def _removed_after(temporary: Path) -> Iterator[None]:
    """Remove a file when the block ends, even by a signal that would skip `finally` clauses."""

    def terminate(number: int, _: object) -> None:
        with suppress(OSError):
            temporary.unlink()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # a container's first process survives that signal

    # Only the main thread may handle signals, and the caller's own handlers stay in place.
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [number for number in fatal if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, terminate)
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        temporary.unlink(missing_ok=True)
