"""Histograms of ranks: a line of text for the terminal, and a self-contained page."""

from importlib import resources

import numpy as np

from bayesdsl import results
from bayesdsl.data.cells import Integers
from bayesdsl.workflow.ranks import RANKS

BINS = 10
MOST_PLOTS = 120
BAND = 0.99
# ASCII, which every terminal can show.
HEIGHTS = " .:-=+*#@"


def sparkline(ranks: Integers) -> str:
    """Ten marks, each `=` if its tenth of the ranks has its share."""
    heights = np.rint(_counts(ranks) / (len(ranks) / BINS) * (len(HEIGHTS) // 2)).astype(int)
    return "|" + "".join(HEIGHTS[min(each, len(HEIGHTS) - 1)] for each in heights) + "|"


def rank_page(ranks: Integers, table: results.Table, verdict: results.Verdict, seed: int) -> str:
    import jinja2
    from scipy.special import bdtr

    rows, count = table.rows(), len(ranks)
    shown = np.sort(np.argsort(table.columns["p_value"], kind="stable")[:MOST_PLOTS])
    low, high = np.searchsorted(bdtr(np.arange(count + 1), count, 1 / BINS), [(1 - BAND) / 2, (1 + BAND) / 2])
    plots = []
    for column in shown:
        counts = _counts(ranks[:, column])
        scale = 50 / (1.1 * max(counts.max(), high))
        plots.append({**rows[column], "bars": (counts * scale).tolist(), "low": low * scale, "high": high * scale})
    template = (resources.files("bayesdsl.workflow") / "rank_plots.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True).from_string(template)
    return page.render(verdict=verdict, plots=plots, hidden=len(rows) - len(plots), count=count, seed=seed)


def _counts(ranks: Integers) -> Integers:
    return np.bincount(ranks * BINS // RANKS, minlength=BINS)
