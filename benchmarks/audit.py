"""Whole commands against `python -c "import torch"`, run in turns so that they share the machine's noise."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.authority import challenged, enrolled, new_office, saved, verified
from tests.support.classifiers import make_claim, marked_model
from tests.support.endpoints import oip, scorer, serving

ROUNDS = 15


def timed(command):
    """Wall and CPU seconds."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2])


def main():
    authority = Path(sys.executable).with_name("authority")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        office = new_office(folder / "home")
        claim = challenged(office, enrolled(office, "Owner"), make_claim(controls=120))
        (folder / "out.claim").write_bytes(claim.to_bytes())
        with serving(oip(scorer(marked_model(claim)))) as suspect:
            report, evidence = saved(verified(office, claim, suspect.url), folder)
            audit = [authority, "audit", report, "--trust", office.home.trust_file]
            verify = [authority, "verify", "--home", folder / "home", "--claim", folder / "out.claim"]
            times = {}
            for number in range(ROUNDS):
                commands = {
                    'python -c "import torch"': [sys.executable, "-c", "import torch"],
                    "authority --help": [authority, "--help"],
                    "authority audit": audit,
                    "authority audit --evidence": [*audit, "--evidence", evidence],
                    "authority verify": [*verify, "--model", suspect.url, "--out", folder / f"{number}.json"],
                }
                for label, command in commands.items():
                    times.setdefault(label, []).append(timed(command))
    medians = {label: [*map(statistics.median, zip(*runs, strict=True))] for label, runs in times.items()}
    baseline = next(iter(medians.values()))[0]
    print("| Command | Wall, s | CPU, s | Wall, as a share of the import |\n|---|---|---|---|")
    for label, (wall, cpu) in medians.items():
        print(f"| `{label}` | {wall:.2f} | {cpu:.2f} | {wall / baseline:.2f} |")


if __name__ == "__main__":
    main()
