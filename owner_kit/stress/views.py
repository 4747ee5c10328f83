"""A stress report as a terminal table, and as one HTML file with a plot."""

import jinja2
from rich.table import Table

from owner_kit.stress.attacks import Row, StressReport

HEADINGS = {"accuracy": "Accuracy, %", "agreement": "Agreement, %", "psnr": "PSNR, dB"}


def as_table(report: StressReport) -> Table:
    table = Table("Attack", box=None)
    for heading in (HEADINGS[report.rows[0].measure], "Change", "Matches", "Bound"):
        table.add_column(heading, justify="right")
    table.add_column("Verdict")
    for row in report.rows:
        table.add_row(row.attack, *_cells(row, report), row.verdict)
    return table


def as_html(report: StressReport, name: str) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return environment.get_template("report.html").render(
        name=name,
        report=report,
        heading=HEADINGS[report.rows[0].measure],
        rows=[(row, _cells(row, report)) for row in report.rows],
        widest=1.05 * max(-min(row.log10_bound, row.log10_limit) for row in report.rows),
    )


def _cells(row: Row, report: StressReport) -> list[str]:
    matches = "{matches}/{length}".format_map(row.statistic) if "matches" in row.statistic else ""
    change = row.quality - report.rows[0].quality
    return [f"{row.quality:.2f}", f"{change:+.2f}", matches, f"10^{row.log10_bound:.1f}"]
