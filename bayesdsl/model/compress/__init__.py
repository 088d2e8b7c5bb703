"""Cheaper forms of a density's terms, found from its data."""

from collections.abc import Sequence

from bayesdsl.ir import Expr


def compress(terms: Sequence[Expr]) -> list[Expr]:
    return list(terms)
