"""The pages in headless Chromium, with markup in every name that reaches them."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from authority import wording
from authority.disputes import hear
from authority.endpoints.target import Target
from authority.pages import plots
from protocol.verdict import Finding
from tests.support.authority import cli, saved, verified
from tests.support.classifiers import marked_model


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    # The policy is off, so that the test shows that the escaping works without it.
    page = browser.new_page(viewport={"width": 900, "height": 700}, bypass_csp=True)
    page.asked = []
    page.on("request", lambda request: page.asked.append(request.url))
    yield page
    page.close()


def look(page, name, pictures=0):
    """Check that no name became markup and that a phone needs no sideways scroll. Give the page's text."""
    assert (page.locator("script, b").count(), page.locator("img").count()) == (0, pictures)
    assert page.title().endswith("Chainmark")
    assert page.inner_text("header").startswith("<script>Registry</script>")
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 900, "height": 700})
    return page.inner_text("main")


@pytest.mark.slow
def test_from_the_log_to_a_claim_and_its_report(service, page):
    assert "default-src 'none'" in page.goto(service.url).headers["content-security-policy"]
    assert "Latest checkpoint" in look(page, "log")
    page.goto(f"{service.url}/?before=3")
    page.get_by_role("link", name=f"Claim {service.job.registration}", exact=True).click()
    assert service.names["owner"] in look(page, "claim")
    page.locator(f"a[href='/reports/{service.job.report}']").click()
    text = look(page, "report")
    for words in (
        service.names["owner"],
        "38 of 38 triggers matched",
        "What it does not show",
        "authority audit",
    ):
        assert words in text
    result, needed = (
        page.locator("svg text", has_text=label) for label in ("This suspect: 38", "Needed: 36")
    )
    chance = page.locator("svg rect").last.bounding_box()["x"]
    assert chance < min(result.bounding_box()["x"], needed.bounding_box()["x"])
    with page.expect_download() as download:
        page.get_by_role("link", name="report.json").click()
    assert cli("audit", download.value.path(), "--trust", service.office.home.trust_file).exit_code == 0
    page.get_by_role("link", name="API").click()
    assert "PUT /v1/verifications/{job}" in look(page, "api")
    assert page.goto(f"{service.url}/claims/0").status == 404
    assert all(url.startswith((service.url, "data:")) for url in page.asked)


@pytest.mark.slow
def test_a_ruling_s_page(service, case, serve_model, page):
    suspect = Target(serve_model(marked_model(case.claim, service.claim)).model_url)
    ruling = hear(
        service.office, (case.claim, service.claim), suspect, (None, None), "<b>a court</b>", lambda _: None
    )
    page.goto(f"{service.url}/reports/{ruling.id}")
    assert f"The second claim, registered by {service.names['owner']}, prevails" in look(page, "ruling")


@pytest.mark.slow
def test_the_printable_report_is_one_file(service, case, page, tmp_path):
    (model := tmp_path / "<b>model & co.onnx").write_bytes(case.model_file.read_bytes())
    report, evidence = saved(verified(service.office, service.claim, model), tmp_path)
    command = ("print", report, "--trust", service.office.home.trust_file, "--out")
    for name, more, pictures in (("public", (), 0), ("confidential", ("--evidence", evidence), 8)):
        out = tmp_path / f"{name}.html"
        assert cli(*command, out, *more).exit_code == 0
        page.goto(out.as_uri())
        text = look(page, name, pictures)
        assert ("Not verified" in text, model.name in text, "Confidential" in text) == (
            True,
            True,
            bool(pictures),
        )
        assert page.pdf().startswith(b"%PDF")
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert [url for url in page.asked if not url.startswith("data:") and not url.endswith(".html")] == []


def test_a_report_that_does_not_hold_is_not_printed(service, tmp_path):
    (report := tmp_path / "report.json").write_bytes(
        service.client.report(service.job.report).replace(b"index", b"Index")
    )
    result = cli(
        "print", report, "--trust", service.office.home.trust_file, "--out", tmp_path / "report.html"
    )
    assert (result.exit_code, (tmp_path / "report.html").exists()) == (1, False)


@pytest.mark.parametrize(
    ("log10", "text"),
    [
        (0, "1"),
        (-0.001, "1"),
        (-1, "0.1"),
        (-3.311, "4.9e-4"),
        (-9, "1e-9"),
        (-38.531, "3e-39"),
        (-9999.5, "3.2e-10000"),
    ],
)
def test_a_probability_is_rounded_up(log10, text):
    assert wording.probability(log10) == text


@pytest.mark.parametrize(
    "statistic",
    [{"classes": 2, "length": 10_000, "threshold": 5700, "matches": 0}, {"z": 7.0}],
    ids=["chain", "other"],
)
@pytest.mark.parametrize("bound", [0, -300])
def test_a_plot_stays_inside_its_frame(statistic, bound):
    fields = {"scheme": "any", "verdict": "verified", "allowance": 12, "queries": 1, "failures": 0}
    plot = plots.against_chance(Finding(**fields, log10_bound=bound, log10_limit=-9, statistic=statistic))
    assert 0 < len(plot.bars) <= plots.MAX_BARS
    assert all(0 <= mark[0] <= plots.WIDTH for mark in (plot.needed, plot.result, *plot.ticks, *plot.bars))
