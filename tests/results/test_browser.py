"""The report in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import bayesdsl

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH (apt-get install chromium)")

LABELS = ["서울 병원", "<script>alert(1)</script>", "$x_$", "=1+1", '"><img src=x>', "long" * 20]
MODEL = """# </pre><script>alert(2)</script>
`<b>효과</b>` ~ normal(0, 1)
base[병원] ~ normal(0, 1)
`<i>y` ~ normal(base[병원] + `<b>효과</b>` * x, 1)
helps = `<b>효과</b>` > 0
"""
# The report may run no script, so a page around it does the measuring.
MEASURE = """
onload = () => {
  const found = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const view = frame.contentWindow, page = view.document, all = query => [...page.querySelectorAll(query)];
    const height = each => each.getBoundingClientRect().height;
    found[frame.id] = {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      requests: view.performance.getEntriesByType("resource").map(each => each.name),
      intruders: all("script, img, i, iframe, object").length,
      labels: all("#posteriors .forest tbody th").map(each => each.textContent),
      smallest: Math.min(...all("svg text").map(height)),
      charts: all("svg.chart").filter(each => height(each) > 80).length,
      text: page.body.innerText,
    };
  }
  document.body.textContent = JSON.stringify(found);
};
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"병원": LABELS * 10, "x": rng.normal(size=60), "<i>y": rng.normal(size=60)})
    return bayesdsl.Model(MODEL).fit(data, seed=1).save(tmp_path_factory.mktemp("run")) / "report.html"


def chromium(page, folder, *options):
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    command = [CHROMIUM, "--headless", *quiet.split(), "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={folder / 'profile'}", "--enable-logging=stderr", *options, page.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)


def measured(pages, folder):
    """What each (text, width) looks like, and the lines that the console showed."""
    frames = "".join(
        f'<iframe id="{name}" width="{width}" height="800" srcdoc="{html.escape(text)}"></iframe>'
        for name, (text, width) in pages.items()
    )
    (folder / "frames.html").write_text(f'<meta charset="utf-8"><script>{MEASURE}</script>{frames}', encoding="utf-8")
    done = chromium(folder / "frames.html", folder, "--dump-dom")
    found = json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
    return found, [line for line in done.stderr.splitlines() if "CONSOLE" in line]


def test_the_page_is_quiet_and_readable_on_a_phone_a_desk_and_paper(report, tmp_path):
    text = report.read_text(encoding="utf-8")
    # The width of A4 inside its margins.
    paper = (text.replace("@media print", "@media all"), 718)
    found, console = measured({"phone": (text, 360), "desk": (text, 1200), "paper": paper}, tmp_path)
    assert console == []
    for name, page in found.items():
        assert (page["overflow"], page["requests"], page["intruders"]) == (0, [], 0), name
        assert sorted(page["labels"]) == sorted(LABELS)
        assert page["smallest"] >= 10, name
        assert page["charts"] == text.count('<svg class="chart"')
        assert "<b>효과</b> is about" in page["text"]
        assert "# </pre><script>alert(2)</script>" in page["text"]


def test_a_request_or_an_overflow_would_be_noticed(report, tmp_path):
    spoilt = report.read_text(encoding="utf-8").replace("<main>", '<main><img src="absent.png"><hr width="900">')
    found, console = measured({"phone": (spoilt, 360)}, tmp_path)
    assert found["phone"]["overflow"] > 0
    assert any("absent.png" in line for line in console)


def test_the_page_prints(report, tmp_path):
    done = chromium(report, tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}")
    assert "CONSOLE" not in done.stderr
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 8
