"""Verifying and auditing each kind of claim, with its usual number of queries and with ten times as many."""

import json

import httpx
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.endpoints import one_at_a_time
from benchmarks.interfaces.bench import KINDS, Baseline, peak_mb, seconds
from owner_kit.output import claim_path, read_claim
from owner_kit.server import HEADER_LENGTH
from protocol.claim import Claim
from protocol.schemes import open_marks
from tests.support import servers

PER_PROBE = ("probes", "references", "trials", "masks", "features", "expected")


def resized(claim, scale):
    """A new claim of the same kind, so the marked model fails it and every query is sent."""
    classifier, arrays = claim.terms.task == "classifier", dict(claim.arrays)
    controls, probes = (count * scale for count in ((200, 1000) if classifier else (20, 100)))
    for name, array in claim.arrays.items():
        scheme, _, part = name.rpartition(".")
        if not scheme or part in PER_PROBE:
            arrays[name] = np.resize(array, (probes if scheme else controls, *array.shape[1:]))
        if part in ("controls", "probes"):
            arrays[name][:, 0, :2, 0] = np.arange(len(arrays[name]), dtype=">u2")[:, None].view(np.uint8)
    marks = {name: mark.settings for name, mark in open_marks(claim).items()}
    if classifier:
        marks["chain"] = marks["chain"].model_copy(update={"length": marks["chain"].length * scale})
    if classifier and "spread" in marks:
        pairs = zip(marks["spread"].looks, (16, 4, 1), strict=True)
        looks = tuple(look.model_copy(update={"probes": probes // share}) for look, share in pairs)
        marks["spread"] = marks["spread"].model_copy(update={"looks": looks})
    given = {
        "controls": arrays["controls"],
        "references": arrays["references"],
        "classes": claim.terms.classes,
    }
    return Claim.create(Ed25519PrivateKey.generate(), **given, marks=marks, arrays=arrays)


def measure(bench):
    if not (bench.folder / "home").exists():
        bench.run("authority init")
    for kind in KINDS:
        server = servers.start("owner_kit", "serve", bench.usual(kind), "--port", 0)
        try:
            measure_kind(bench, kind, servers.ready(server), server)
        finally:
            servers.kill(server)


def measure_kind(bench, kind, url, server):
    usual = read_claim(claim_path(bench.marked(kind)))
    claim, stem = resized(usual, bench.scale), bench.folder / f"resized-{bench.marked(kind).name}"
    stem.with_suffix(".claim").write_bytes(claim.to_bytes())
    queries = [*claim.controls, *(image for mark in open_marks(claim).values() for image in mark.queries)]
    size = f"{len(queries) // bench.scale:,} queries"
    with httpx.Client(trust_env=False) as client:
        took = seconds(lambda: one_at_a_time(client, url.removesuffix("/v2/models/marked"), queries))
    plain = Baseline("a loop of JSON requests", took)

    verify = f"authority verify --model {url} --claim {stem}.claim --out {stem}.json"
    bench.time(f"authority verify ({kind})", size, verify, plain, expect=(1,))
    checked = f"{stem}.json --trust {bench.folder}/home/trust.json"
    bench.time(
        f"authority audit --evidence ({kind})", size, f"authority audit {checked} --evidence {stem}.evidence"
    )
    if kind not in ("veiled", "spread"):
        return
    bench.time(f"authority audit ({kind})", size, f"authority audit {checked}")
    bench.time(
        f"authority print ({kind})",
        size,
        f"authority print {checked} --evidence {stem}.evidence --out {stem}.html",
    )
    bench.time(f"authority probe ({kind})", size, f"authority probe {url} --claim {stem}.claim", plain)
    rivals = f"--claim {stem}.claim --claim {claim_path(bench.marked(kind))}"
    dispute = f"authority dispute --model {url} {rivals} --out {stem}-ruling.json"
    bench.time(f"authority dispute ({kind})", size, dispute, plain, expect=(0, 3))
    took = seconds(lambda: in_batches(url, np.stack(queries)))
    bench.add(f"owner-kit serve ({kind})", size, took, peak_mb(server), plain)


def in_batches(url, images):
    with httpx.Client(trust_env=False) as client:
        for batch in np.array_split(images, len(images) // 64):
            tensor = {"name": "image", "datatype": "UINT8", "shape": batch.shape}
            header = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
            length = {HEADER_LENGTH: str(len(header))}
            client.post(f"{url}/infer", content=header + batch.tobytes(), headers=length).raise_for_status()
