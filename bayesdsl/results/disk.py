"""Writing so that a kill, a full disk or another writer never leaves half a file."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayesdsl.errors import ModelError

STAGE_PREFIX = ".bayesdsl-writing-"
ABANDONED_AFTER = 24 * 3600


@contextmanager
def stage(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, so on the same disk, which is removed afterwards unless it was renamed."""
    path = folder / f"{STAGE_PREFIX}{secrets.token_hex(8)}"
    try:
        path.mkdir()
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def remove_abandoned(folder: Path) -> None:
    """A killed run leaves its stage behind, and that holds data."""
    for path in folder.glob(f"{STAGE_PREFIX}*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                shutil.rmtree(path)


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes) -> None:
    """Replace one file, or leave it as it was."""
    try:
        with stage(path.parent) as hidden:
            write_durably(hidden / "file", content)
            (hidden / "file").replace(path)
    except OSError as error:
        raise unwritable(path, error) from error


def write_new(path: Path, content: bytes) -> None:
    """A table of results looks just like the user's own data, so it never replaces a file."""
    if os.path.lexists(path):
        raise ModelError(f"`{path}` exists, and is left alone. Give --out a new name, or remove it first.")
    write_whole(path, content)


def unwritable(path: Path, error: OSError) -> ModelError:
    return ModelError(f"cannot write `{path}`: {error.strerror or error}. Make room, or name another place with --out.")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """One writer at a time. The lock ends with its process, so a kill leaves none behind."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            # Some network drives have no locks, which is no reason to lose a run.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
