"""Where the folders that ship with the package are."""

from pathlib import Path


def bundled_folder(name: str) -> Path:
    """A wheel has `grammars` and `models` inside the package; a checkout has them beside it."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
