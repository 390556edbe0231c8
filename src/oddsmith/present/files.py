"""Writing a result to a file."""

import os
import secrets
from pathlib import Path

from oddsmith.errors import OddsmithError


def write_whole(
    path: str | os.PathLike[str], content: str | bytes, error: type[OddsmithError] = OddsmithError
) -> None:
    """Write beside the target and then rename, so that the file is never seen half written."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    draft = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        try:
            with draft.open("xb") as file:
                if target.is_file():
                    draft.chmod(target.stat().st_mode)
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as problem:
        raise error(f"Cannot write {os.fspath(path)!r}: {problem.strerror}.") from None
