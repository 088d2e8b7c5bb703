"""Cheaper forms of a density's sums over rows, found from the data."""

from bayesdsl.model.compress.passes import compress

__all__ = ["compress"]
