"""The folder of a job of many fits: a new numbered one, or the one that the user named."""

import os
from pathlib import Path

from bayesdsl.errors import ModelError
from bayesdsl.results import reserve
from bayesdsl.results.disk import is_empty, numbered, stage, unwritable


class Folder:
    """Checks at once that it can be written. A named one must be new, empty, or an earlier job's, known by `marker`."""

    def __init__(self, out: str | os.PathLike[str] | None, stem: str, marker: str) -> None:
        self._is_named = out is not None
        self._path = reserve(None, stem).path if out is None else Path(out)
        if out is None:
            return
        try:
            if not self._path.exists():
                reserve(self._path, stem)
            elif (self._path / marker).is_file() or is_empty(self._path):
                with stage(self._path):
                    pass
            else:
                raise ModelError(
                    f"`{out}` exists and was not written by this kind of job, so it is left alone. "
                    "Give --out a new or empty folder."
                )
        except OSError as error:
            raise unwritable(self._path, error) from error

    def make(self) -> Path:
        try:
            if self._is_named:
                self._path.mkdir(exist_ok=True)
                return self._path
            return next(path for path in numbered(self._path) if _claim(path))
        except OSError as error:
            raise unwritable(self._path, error) from error


def _claim(path: Path) -> bool:
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True
