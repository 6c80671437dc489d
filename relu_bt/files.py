"""Writing a file so that a failure leaves the old one as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from relu_bt.errors import InputError


def check_writable(path: str | PathLike[str]) -> Path:
    """The file that `path` stands for. Call it before long work, whose result would be lost."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is read-only.")
    return target


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` once the block has succeeded."""
    target = check_writable(path)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
