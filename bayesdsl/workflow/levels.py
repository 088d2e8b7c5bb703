"""Splits a dataset by the levels of one column."""

import re
import sys
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesdsl.data import Dataset, Label, Table
from bayesdsl.data.cells import Integers
from bayesdsl.errors import DataError, did_you_mean, listing

LONGEST_SLUG = 40


class Levels:
    """Every table that has the column is split by it; the rest of the data is the same for each level."""

    def __init__(self, dataset: Dataset, column: str, *, drop_missing: bool) -> None:
        self._dataset = dataset
        self._rows: dict[tuple[str, int], dict[str, Integers]] = {}
        self.notes: list[str] = []
        tables = [table for table in dataset.tables if column in table.columns]
        if not tables:
            known = [name for table in dataset.tables for name in table.columns]
            hint = did_you_mean(column, known) or (f" The columns are {listing(known)}." if known else " Give a table.")
            raise DataError(f"--by {column}: the data has no such column.{hint}")
        # The longest table holds the observations; a level that is only in a table of descriptions has none.
        tables.sort(key=lambda table: table.length)
        for table in tables:
            codes, self.labels = table.columns[column].labels()
            self._note_gaps(table, column, codes, drop_missing)
            order = np.argsort(codes, kind="stable")
            groups = np.split(order, np.searchsorted(codes[order], np.arange(len(self.labels))))[1:]
            self._rows[table.name, table.length] = dict(zip(map(str, self.labels), groups, strict=True))
        if not self.labels:
            raise DataError(f"--by {column}: every cell of this column is empty. Choose another.")

    def dataset(self, label: Label, columns: Collection[tuple[str, str]] | None = None) -> Dataset:
        """The level's data, with only these columns if they are given."""
        whole = self._dataset if columns is None else self._dataset.keep(columns)

        def part(table: Table) -> Table:
            rows = self._rows.get((table.name, table.length))
            return table if rows is None else table.take(rows.get(str(label), np.zeros(0, np.int64)))

        return replace(whole, tables=tuple(map(part, whole.tables)))

    def folder_name(self, position: int) -> str:
        """The number makes it unique and harmless on any file system; the rest is only for the reader."""
        slug = re.sub(r"\W+", "_", str(self.labels[position]))[:LONGEST_SLUG].strip("_")
        slug = slug.encode(sys.getfilesystemencoding(), "ignore").decode(sys.getfilesystemencoding())
        return f"{position + 1:0{len(str(len(self.labels)))}}-{slug}".rstrip("-")

    def _note_gaps(self, table: Table, column: str, codes: Integers, drop_missing: bool) -> None:
        gaps = np.flatnonzero(codes < 0)
        if len(gaps) and not drop_missing:
            raise DataError(
                f"{table.place(gaps[0])}: column `{column}` is empty, so this row belongs to no level of --by. "
                "Fill it in, or pass --drop-missing."
            )
        if len(gaps):
            self.notes.append(f"Dropped {len(gaps):,} of the rows of {table.origin}, in which `{column}` is empty.")
