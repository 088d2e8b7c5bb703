"""Graphs from model text and small tables, for the tests of the model layer."""

import numpy as np
import pandas as pd

from bayesdsl.data import load
from bayesdsl.errors import Source
from bayesdsl.model import build_graph, wanted_names
from bayesdsl.syntax import parse

AGE = np.array([31.0, 45.0, 52.0, 28.0, 64.0, 39.0])
Y = np.array([1.2, 0.3, 2.5, -0.4, 1.9, 0.8])
SITE = np.array([1, 0, 2, 0, 1, 2])
DRUG = np.array([1, 0, 1, 1, 0, 0])
SOIL = np.array([0.5, -1.0, 2.0])
TRIAL = {
    "site": np.array(["Busan", "Daegu", "Seoul"])[SITE],
    "arm": np.array(["placebo", "drug"])[DRUG],
    "age": AGE,
    "soil": SOIL[SITE],
    "y": Y,
    "cured": [1, 0, 1, 1, 0, 1],
    "pain": ["mild", "none", "severe", "none", "mild", "mild"],
}


def trial(**changes):
    return pd.DataFrame({**TRIAL, **changes})


def with_gaps(values, *rows):
    return [None if row in rows else value for row, value in enumerate(values)]


def graph_of(text, data=None, settings=None, **options):
    program = parse(Source("m", text))
    return build_graph(program, load(data, wanted=wanted_names(program), settings=settings), **options)
