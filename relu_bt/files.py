"""Writing a file so that neither a failure nor a slip of the name loses the one that was there."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from relu_bt.errors import InputError


class FileKind(NamedTuple):
    """A kind of file that relu-bt writes, and how to know one."""

    name: str
    matches: Callable[[Path], bool]


def _start(file: Path, size: int) -> bytes:
    with file.open("rb") as opened:
        return opened.read(size)


def _is_report(file: Path) -> bool:
    is_page = b"<!doctype html>" in _start(file, 64)
    return is_page and b"<footer>Written by relu-bt " in file.read_bytes()


def _is_model(file: Path) -> bool:
    """An ONNX file opens with its IR version, in two bytes, and then its producer's name."""
    return _start(file, 11)[2:] == b"\x12\x07relu-bt"


REPORT = FileKind("a report", _is_report)
MODEL = FileKind("a model", _is_model)


def check_writable(path: str | PathLike[str]) -> Path:
    """The file that `path` stands for. Call it before long work, whose result would be lost."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"Cannot write {path!r}: it is not the name of a file.")
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is read-only.")
    return target


def check_replaceable(path: str | PathLike[str], kind: FileKind) -> Path:
    """As `check_writable`. Only an empty file, or one of this kind, may be there already."""
    target = check_writable(path)
    with suppress(OSError, ValueError):  # what cannot be read is not known to be ours
        if not target.exists() or not target.stat().st_size or kind.matches(target):
            return target
    raise InputError(
        f"{path} exists and is not {kind.name} that relu-bt wrote. Choose another name."
    )


@contextmanager
def replacing(path: str | PathLike[str], kind: FileKind) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` once the block has succeeded."""
    target = check_replaceable(path, kind)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
