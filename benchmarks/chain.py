"""The paper profile from end to end on CIFAR-10: embed, serve, verify, audit, and 10,000 forgeries."""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import binom, chisquare

from benchmarks.cifar import WORK, kept, marked, plain_epoch, run
from owner_kit.onnx_model import OnnxModel
from owner_kit.output import claim_path, read_claim
from tests.support.forgery import forged_matches
from tests.support.servers import serving_model

FORGERIES = 10_000


def through_http(out):
    kept("authority", lambda: run("authority", "init").cost())
    report = Path(tempfile.mkdtemp(dir=WORK)) / "report.json"
    with serving_model(out) as url:
        verified = run(
            "authority", "verify", "--model", url, "--claim", claim_path(out), "--out", report, "--json"
        )
        audit = ["audit", report, "--trust", WORK / "authority" / "trust.json", "--json"]
        audit += ["--evidence", report.with_suffix(".evidence")]
        audits = [run("authority", *audit, *extra).json() for extra in ([], ["--model", url])]
    return {"verify": verified.json() | verified.cost(), "audits": audits}


def forgeries(out):
    findings = forged_matches(
        read_claim(claim_path(out)), OnnxModel(out / "model.onnx").ask, "paper", FORGERIES
    )
    matches = [finding.statistic["matches"] for finding in findings]
    # Counts of 10 and over share a bin, so that each expects more than five.
    seen = np.bincount(np.minimum(matches, 10), minlength=11)
    expected = FORGERIES * np.diff([0, *binom.cdf(range(10), 38, 0.1), 1])
    return {
        "verified": sum(finding.verdict == "verified" for finding in findings),
        "most_matches": max(matches),
        "mean_matches": float(np.mean(matches)),
        "chi_square_p": chisquare(seen, expected).pvalue,
    }


def main():
    out, embed = marked("resnet20", "paper", 1)
    print("embed", json.dumps(embed), flush=True)
    print("epoch", json.dumps(plain_epoch("resnet20")), flush=True)
    steps = {
        "http": lambda: through_http(out),
        "forgeries": lambda: forgeries(out),
    }
    for name, measure in steps.items():
        print(name, json.dumps(kept(name, measure)), flush=True)


if __name__ == "__main__":
    main()
