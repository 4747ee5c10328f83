"""The HTML pages. Each is one file with no script, and every value in it is escaped."""

import json
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import jinja2

from authority import wording
from authority.pages import plots
from protocol import pixels
from protocol.answers import Answer
from protocol.evidence import Evidence
from protocol.pixels import Pixels
from protocol.reports.audit import Audited
from protocol.reports.dsse import to_base64
from protocol.reports.report import Report
from protocol.reports.trust import Trust
from protocol.schemes import open_marks
from protocol.schemes.base import Readings

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
SAMPLE_PICTURES = 8

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(wording=wording, plots=plots, policy=CONTENT_SECURITY_POLICY)
_TEMPLATES.filters.update(moment=wording.moment, probability=wording.probability, json=json.dumps)


@runtime_checkable
class Illustrated(Protocol):
    """A scheme with something better to show than its first queries."""

    def pictures(self, answers: Sequence[Answer], readings: Readings) -> Sequence[tuple[str, Pixels]]: ...


def render(template: str, *, served: bool = True, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(served=served, **values)


def document_page(
    audited: Audited, trust: Trust, *, served: bool = False, evidence: Sequence[Evidence] = ()
) -> str:
    """A report's page shows pictures from its `evidence`, which disclose the mark."""
    is_report = isinstance(audited.predicate, Report)
    return render(
        "report.html" if is_report else "ruling.html",
        served=served,
        root=trust.root,
        audited=audited,
        with_evidence=bool(evidence),
        pictures=_pictures(evidence[0]) if evidence and is_report else [],
    )


def _pictures(evidence: Evidence) -> list[tuple[str, str]]:
    shown: list[tuple[str, Pixels]] = []
    for name, mark in open_marks(evidence.claim).items():
        answers = evidence.transcript.marks[name]
        if isinstance(mark, Illustrated):
            shown += mark.pictures(answers, evidence.readings[name])
            continue
        for number, (query, answer) in enumerate(
            zip(mark.queries[:SAMPLE_PICTURES], answers, strict=False), 1
        ):
            shown.append(
                (f"Test image {number}. Answer: {answer.label or answer.failure or 'an image'}", query)
            )
    return [(caption, to_base64(pixels.encode(picture))) for caption, picture in shown]
