"""Files, DataFrames and mappings to labelled columns that remember their file and line."""

from bayesdsl.data.column import Column, Label
from bayesdsl.data.dataset import Dataset, Table
from bayesdsl.data.files import read_text
from bayesdsl.data.loading import Data, is_data_file, load

__all__ = ["Column", "Data", "Dataset", "Label", "Table", "is_data_file", "load", "read_text"]
