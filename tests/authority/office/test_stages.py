from itertools import pairwise

import pytest

from protocol.reports.audit import audit_document, audit_evidence
from protocol.schemes.class_spread import ClassSpread
from tests.support.authority import challenged, enrolled, trust_of, verified
from tests.support.class_spread import LOOKS, both_marks, copy_of
from tests.support.endpoints import Recorder, as_given, oip, serving


@pytest.mark.parametrize(
    ("strength", "form", "verdict", "sent"),
    [
        (3, "probabilities", "verified", LOOKS[0]),
        (0.4, "labels", "verified", None),
        (0, "logits", None, LOOKS[-1]),
    ],
)
def test_probes_stop_once_the_claim_is_proved_and_the_report_audits(office, strength, form, verdict, sent):
    claim = challenged(office, enrolled(office, "Owner"), both_marks())
    model = copy_of(claim, strength)
    suspect = Recorder(lambda images: as_given(model(images), form))
    with serving(oip(suspect, shape=(-1, 8, 8, 3))) as server:
        done = verified(office, claim, f"{server.url}/v2/models/m")
    probes = {probe.tobytes() for probe in claim.arrays["spread.probes"]}
    asked = [image for image in suspect.seen if image in probes]
    assert len(asked) == len(set(asked)) == (sent or done.report.assessment.finding.queries)
    assert (done.report.assessment.verdict == "verified") == bool(verdict)
    assert done.report.assessment.controls.failures == 0
    audit_document(done.document, trust_of(office))
    audit_evidence(done.report, done.evidence, trust_of(office), None)


def test_every_stage_travels_among_fresh_controls(office):
    claim = challenged(office, enrolled(office, "Owner"), both_marks())
    suspect = Recorder(copy_of(claim, 0))
    with serving(oip(suspect, shape=(-1, 8, 8, 3))) as server:
        verified(office, claim, f"{server.url}/v2/models/m")
    places = {image: place for place, image in enumerate(suspect.seen)}
    controls = [places[control.tobytes()] for control in claim.controls]
    for start, end in pairwise((0, *LOOKS)):
        stage = [places[probe.tobytes()] for probe in ClassSpread(claim).queries[start:end]]
        assert any(min(stage) < place < max(stage) for place in controls)
