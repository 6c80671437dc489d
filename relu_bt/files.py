"""Writing a file so that a failure leaves the old one as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, getpid
from pathlib import Path

from relu_bt.errors import InputError


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` once the block has succeeded."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    scratch = target.with_name(f".{getpid()}.{target.name}")
    try:
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
