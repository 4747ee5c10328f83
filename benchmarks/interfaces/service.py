"""The authority's upkeep, its routes and the commands that call them, with 10,000 log entries and 100,000."""

import base64
import os
import secrets
import shutil
import statistics
from contextlib import ExitStack
from unittest.mock import patch

import httpx

from benchmarks.interfaces.bench import Baseline, peak_mb, seconds
from benchmarks.log import filled
from owner_kit.client import AuthorityClient
from tests.support import servers
from tests.support.authority import start
from tests.support.classifiers import make_claim, marked_model
from tests.support.timestamps import timestamp_authority

ENTRIES, SIZE = 10_000, "10,000 log entries"
CALLS = 15


def measure(bench):
    home = bench.folder / "busy"
    filled(home, None, ENTRIES * bench.scale)
    claim, stem = make_claim(), bench.folder / "served"
    stem.with_suffix(".claim").write_bytes(claim.to_bytes())
    stem.with_suffix(".onnx").write_bytes(marked_model(claim))

    def command(line, name=None):
        words = name or " ".join(line.split()[:2])
        return bench.time(
            words, SIZE, line + (f" --home {home}" if "--trust" not in line and line[0] == "a" else "")
        )

    bench.time("authority init", "none", f"authority init --home {bench.folder / 'new'}")
    bench.time("authority table", "10 classes", f"authority table --classes {10 * bench.scale}")
    token = command("authority enrol owner --json").json()["token"]
    bench.run(f"authority enrol auditor --auditor --home {home}")
    trust = shutil.copy(home / "trust.json", bench.folder / "trust.json")
    with ExitStack() as stack:
        started(bench, stack, home, "worker")
        server, url = started(bench, stack, home, "serve", "--port", 0, "--no-worker", "--rate", 10_000)
        stack.enter_context(patch.dict(os.environ, AUTHORITY_URL=url, AUTHORITY_TOKEN=token))
        command(f"owner-kit register {stem}.claim")
        command(f"owner-kit request {stem}.claim --model {stem}.onnx --out {stem}.json")
        (job,) = AuthorityClient(url).jobs()
        command("owner-kit status")
        command(f"owner-kit fetch {job.report} --out {stem}-fetched.json")
        command(f"owner-kit share {job.report} --with auditor")
        command(f"authority log verify --url {url} --trust {trust}", "authority log verify --url")
        command(f"authority keys follow {url} --trust {trust}", "authority keys follow")
        empty = f"{stack.enter_context(servers.serving_model(stem.with_suffix('.onnx')))}/ready"
        routes(bench, server, url, token, empty, claim, job, stem)
    command("authority accounts")
    command(f"authority export {job.report} --out {stem}-exported.json --evidence")
    key = command("authority keys list --json", "authority keys list").json()
    for words in ("log verify", "log checkpoint", "keys rotate"):
        command(f"authority {words}", f"authority {words}")
    command(f"authority keys revoke {key['keys'][0]['id']}", "authority keys revoke")
    command(f"authority log refresh {stem}.json --out {stem}-fresh.json", "authority log refresh")
    command("authority revoke owner")
    with timestamp_authority(bench.folder / "tsa") as stamper:
        command(f"authority timestamps --url {stamper.url} --root {stamper.root}")


def started(bench, stack, home, *arguments):
    """A server or worker and its URL. Its row is the time until it is ready."""
    process, said = start(home, *arguments), []
    stack.callback(servers.kill, process)
    took = seconds(lambda: said.append(servers.ready(process)))
    bench.add(f"authority {arguments[0]} (start)", SIZE, took, peak_mb(process), bench.torch_import)
    return process, said[0]


def routes(bench, server, url, token, empty, claim, job, stem):
    """Every route that the service describes, and its pages."""
    fields = {"owner_key": claim.terms.owner_key, "commitment": claim.commitment.hex(), "job": job.id}
    fields |= {"report": job.report, "index": job.registration}
    files = {
        name: stem.with_suffix(suffix).read_bytes()
        for name, suffix in (("claim", ".claim"), ("model", ".onnx"))
    }
    bodies = {
        "{commitment}": {"signature": claim.signature.hex()},
        "readers": {"auditors": ["auditor"]},
        "{job}": {name: base64.b64encode(data).decode() for name, data in files.items()},
    }
    queries = {"inclusion": {"index": 7}, "consistency": {"old": 7, "new": ENTRIES * bench.scale}}
    with httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, trust_env=False) as client:

        def median(method, path, last="", **fixed):
            body = bodies[last] if method == "put" else None
            calls = (path.format_map(fields | fixed) for _ in range(CALLS))
            return statistics.median(
                seconds(
                    lambda at=at: client.request(
                        method, at, json=body, params=queries.get(last)
                    ).raise_for_status()
                )
                for at in calls
            )

        baseline = Baseline("an empty route", median("get", empty))
        paths = {
            page: ["get"] for page in ("/", "/claims/{index}", "/reports/{report}", "/docs", "/openapi.json")
        }
        paths |= client.get("/openapi.json").json()["paths"]
        # The request for a verification comes last, so that its worker disturbs no other row.
        pairs = [(method, path) for path in paths for method in paths[path]]
        for method, path in sorted(pairs, key=lambda pair: pair == ("put", "/v1/verifications/{job}")):
            fresh = {"job": secrets.token_hex(16)} if method == "put" else {}
            took = median(method, path, path.rpartition("/")[2], **fresh)
            bench.add(f"{method.upper()} {path}", SIZE, took, peak_mb(server), baseline)
