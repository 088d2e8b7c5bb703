"""The report: one page that needs no network, with its charts as inline SVG."""

from functools import cache
from typing import Any

import jinja2

from bayesdsl.results import digits, summary
from bayesdsl.results.report import findings, methods
from bayesdsl.results.report.forests import forests
from bayesdsl.results.report.posteriors import cards, traces
from bayesdsl.results.run import Run
from bayesdsl.results.verdict import verdict

MOST_TABLE_ROWS = 150


def report_html(run: Run) -> str:
    return _template("page.html").render(
        _shared(run),
        findings=findings.findings(run),
        cards=cards(run),
        forests=forests(run),
        traces=traces(run),
        methods=methods.paragraph(run),
        **_checks(run),
    )


def notebook_html(run: Run) -> str:
    return _template("notebook.html").render(_shared(run))


def _checks(run: Run) -> dict[str, Any]:
    if run.origin is None:
        return {}
    from bayesdsl.results.report.fit import outcome_checks
    from bayesdsl.results.report.sensitivity import sensitivity

    return {"outcomes": outcome_checks(run), "sensitivity": sensitivity(run)}


def _shared(run: Run) -> dict[str, Any]:
    estimates = summary.summarize(run).estimates
    rows = [estimates[column] for column in sorted(findings.foremost(run, MOST_TABLE_ROWS))]
    return {
        "record": run.record,
        "verdict": verdict(run),
        "mass": digits.mass(run.record.prob),
        "rows": rows,
        "rows_left_out": len(estimates) - len(rows),
    }


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "templates"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        shown=summary.shown,
        chance=summary.chance,
        whole=summary.whole,
        r_hat=summary.r_hat,
        note=summary.note,
        beyond_draws=summary.is_beyond_draws,
        plain=digits.plain,
        spoken=lambda each: "{} ({}\xa0to\xa0{})".format(*findings.spoken(each)),
        prose=findings.prose,
    )
    return environment.get_template(name)
