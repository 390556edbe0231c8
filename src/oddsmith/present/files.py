"""Writing a result to a file."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from oddsmith.errors import OddsmithError


def as_path(path: object, error: type[OddsmithError]) -> Path:
    """The path that a user gave, with `~` expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise error(f"Cannot use {path!r:.60} as the path of a file.")
    return Path(os.path.expanduser(path))


def protect_inputs(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over a file that was read."""
    if output and os.path.exists(target := os.path.expanduser(output)):
        for name in inputs:
            if name and os.path.exists(name) and os.path.samefile(target, name):
                raise OddsmithError(
                    f"Writing {output!r} would replace an input. Choose another name."
                )


def write_whole(
    path: str | os.PathLike[str],
    content: str | bytes | Iterable[bytes],
    error: type[OddsmithError] = OddsmithError,
) -> None:
    """Write beside the target and then rename, so that the file is never seen half written."""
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
    draft = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
