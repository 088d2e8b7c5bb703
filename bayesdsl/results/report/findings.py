"""The findings in plain sentences, and the choice of what a reader meets first."""

import re
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup, escape

from bayesdsl.results.digits import mass, percent, rounded
from bayesdsl.results.estimates import Estimate
from bayesdsl.results.run import Quantity, Run
from bayesdsl.results.summary import chance, shown, summarize
from bayesdsl.syntax import nodes

MOST_FINDINGS = 10
MOST_EVENTS = 40
SHORT_VECTOR = 4
LONGEST_MEANING = 90
FEW_ROWS = 30
"""A table this short is taken to list studies or centres, whose own estimates are the point."""
COMMENT = re.compile(r"[ \t;]*#+[ \t]*(.+)")
ROLE_ORDER = {"derived": 0, "predicted": 1}


@dataclass(frozen=True)
class Findings:
    sentences: list[Markup]
    events: list[Estimate]


def prose(text: str) -> Markup:
    """A message whose names in backticks are set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def spoken(each: Estimate) -> tuple[str, ...]:
    """The median and the interval's ends to one decimal place, which is about a hundredth of the interval."""
    points = (each.median, each.lower, each.upper)
    if each.is_discrete or each.is_constant:
        return tuple(map(shown, points))
    common = max(*(point.error for point in points), (each.upper.value - each.lower.value) / 80)
    # A value that is small beside the others keeps a digit of its own.
    return tuple(rounded(point.value, max(point.error, min(common, abs(point.value) / 2))) for point in points)


def foremost(run: Run, most: int, *, longest: int | None = None) -> list[int]:
    """Columns by interest: what the author chose to derive, the other scalars, then the shortest vectors.

    Values that belong to single rows of a large table are about patients, and are never listed.
    """
    estimates = summarize(run).estimates
    variables = [(each, columns) for each, columns in run.columns() if not is_per_row(each)]
    variables.sort(key=lambda pair: (pair[0].size, ROLE_ORDER.get(pair[0].role, len(ROLE_ORDER))))
    chosen: list[int] = []
    for each, columns in variables:
        # The two halves of a symmetric matrix say the same.
        distinct = {estimates[at].mean: at for at in reversed(range(columns.start, columns.stop))}
        own = (
            sorted(distinct.values())
            if len(each.dims) == 2 and not each.is_truth
            else range(columns.start, columns.stop)
        )
        chosen += [at for at in own if longest is None or each.size <= longest or estimates[at].peaks]
    return chosen[:most]


def is_per_row(variable: Quantity) -> bool:
    return any(each.is_rows and len(each.labels) > FEW_ROWS for each in variable.dims)


def findings(run: Run) -> Findings:
    estimates = summarize(run).estimates
    varying = [
        estimates[column]
        for column in foremost(run, len(estimates), longest=SHORT_VECTOR)
        if estimates[column].is_truth or not estimates[column].is_constant
    ]
    events = [estimates[column] for column in foremost(run, len(estimates)) if estimates[column].is_truth]
    meanings = _meanings(run)
    sentences = [_sentence(run, each, meanings.get(each.name)) for each in varying[:MOST_FINDINGS]]
    return Findings(sentences, events[:MOST_EVENTS])


def _meanings(run: Run) -> dict[str, Markup]:
    """What each name stands for, to a reader who did not write the model: its comment, or an event's definition."""
    meanings = {}
    for each in () if run.origin is None else run.graph.program.statements:
        if isinstance(each, nodes.Assignment | nodes.Tilde):
            name, comment = each.left.name.name, COMMENT.match(each.span.source.text, each.span.end)
            if isinstance(each, nodes.Assignment) and isinstance(each.value, nodes.Comparison):
                meanings[name] = Markup("<code>{}</code>").format(each.value.span.text)
            elif comment and len(comment[1]) <= LONGEST_MEANING:
                meanings[name] = escape(comment[1].rstrip(". "))
    return meanings


def _sentence(run: Run, each: Estimate, meaning: Markup | None) -> Markup:
    name = Markup("<code>{}</code>").format(each.name) + (Markup(" ({})").format(meaning) if meaning else "")
    prob = mass(run.record.prob)
    if each.undefined:
        return Markup("{} could not be worked out in {} of the draws.").format(name, percent(each.undefined, 0))
    if each.is_truth:
        how = "" if each.bound is None else f" That is a bound: {'every' if each.mean.value else 'no'} draw shows it."
        return Markup("The probability that {} is true is <b>{}</b>.{}").format(name, chance(each), how)
    if each.peaks:
        peaks = Markup("; ").join(
            Markup("<b>{} to {}</b> with probability {}").format(
                rounded(peak.lower, peak.error), rounded(peak.upper, peak.error), percent(peak.share, peak.share_error)
            )
            for peak in each.peaks
        )
        sentence = Markup("{} has {} separate likely ranges, so its mean would mislead: {}.")
        return sentence.format(name, len(each.peaks), peaks)
    if each.lower.value == each.upper.value:
        series = run.draws[:, :, list(run.names).index(each.name)]
        certainty = max(run.record.prob, float(np.floor(100 * np.mean(series == each.median.value))) / 100)
        sentence = Markup("{} is <b>{}</b>, with at least {} probability.")
        return sentence.format(name, shown(each.median), mass(min(certainty, 0.99)))
    sentence = Markup("{} is about <b>{}</b>, and between <b>{} and {}</b> with {}{} probability.")
    return sentence.format(name, *spoken(each), "at least " * each.is_discrete, prob)
