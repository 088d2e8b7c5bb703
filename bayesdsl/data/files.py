"""A path to bytes, and bytes to text."""

import io
import re
from pathlib import Path

from bayesdsl.data.cells import as_text, tidy
from bayesdsl.errors import DataError, did_you_mean
from bayesdsl.limits import MAX_FILE_BYTES

# What spreadsheets and Windows editors write.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp949", "cp932", "gb18030", "big5", "cp874", *(f"cp{page}" for page in range(1250, 1259))),
)


def file_name(path: Path) -> str:
    """What messages and saved runs call a file: its folder may name a patient or a user."""
    return tidy(as_text(path.name))


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(
                f"{path}: the file is over the limit of {MAX_FILE_BYTES:,} bytes. Keep only the columns that you need."
            )
        return path.read_bytes()
    except FileNotFoundError:
        raise DataError(f"{path}: there is no such file.{_nearest_file(path)}") from None
    except IsADirectoryError:
        raise DataError(f"{path}: this is a folder, not a file.{_nearest_file(path)}") from None
    except OSError as error:
        raise DataError(
            f"{path}: the file cannot be read ({error.strerror}). Check the path and its permissions."
        ) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    import chardet

    content = read_bytes(path)
    if encoding is None:
        encoding = chardet.detect(_evidence(content), include_encodings=ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise DataError(
            f"{path}: this is not a text file. Give a workbook or a Parquet file its own extension, "
            "or save the file as UTF-8 text."
        )
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise DataError(f"`{encoding}` is not a known encoding. Try `utf-8`, `cp949`, `cp1252` or `utf-16`.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            f"{path}:{line}: this is not {encoding} text. Name the right encoding with --encoding, or save it as UTF-8."
        ) from None


def _nearest_file(path: Path) -> str:
    """A file manager hides extensions, so they are often left off."""
    files = sorted(each for each in path.parent.glob("*") if each.is_file())
    if completed := [f"`{each.name}`" for each in files if each.stem == path.name]:
        return f" Did you mean {' or '.join(completed)}?"
    return did_you_mean(path.name, (each.name for each in files)) or " Check the name and the folder."


def _evidence(content: bytes) -> bytes:
    """Each cell beyond ASCII, once: a few labels repeated down a column look like no language's text."""
    if b"\0" in content:
        # UTF-16, or not text, where separators are not single bytes.
        return content
    lines = (line for line in io.BytesIO(content) if not line.isascii())
    return b" ".join(
        dict.fromkeys(cell for line in lines for cell in re.split(rb"[,;\t\r\n]", line) if not cell.isascii())
    )
