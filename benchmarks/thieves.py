"""Both chain profiles under every attack on CIFAR-10. Prints the worst key for each attack.

The whole grid takes most of a day on 2 cores. Each result is kept, so any part can be run at any time.
"""

import argparse
import itertools
import json
from collections import defaultdict

from benchmarks.cifar import WORK, images, kept, marked, plain_epoch, run

PROFILES = ["veiled", "paper"]
# Attacks that share work run together.
BATCHES = {
    "quick": ["input", "prune-*", "int8"],
    "last-layer": ["tune-last-*", "retrain-last"],
    **{name: [name] for name in ("tune-all-0.01", "tune-all-0.001", "second-mark", "distil")},
}


def measure(model, profile, key, batch):
    out, _ = marked(model, profile, key)
    only = [part for pattern in BATCHES[batch] for part in ("--only", pattern)]
    kept(
        f"{out.name}-{batch}",
        lambda: run("owner-kit", "stress", out, "--data", images(), "--json", *only).json(),
    )


def results(model, profile):
    """For each attack, its rows under every key so far, with the accuracy that it cost the thief."""
    found = defaultdict(dict)
    for batch, path in ((b, p) for b in BATCHES for p in WORK.glob(f"{model}-{profile}-?-{b}.json")):
        rows = json.loads(path.read_text())["rows"]
        for row in rows:
            cost = rows[0]["quality"] - row["quality"]
            found[row["attack"]][path.stem.removesuffix(batch)] = row | {"cost": cost}
    return {attack: list(by_key.values()) for attack, by_key in found.items()}


def cells(rows):
    """The least cost of any key, and the fewest matches: together they favour the thief."""
    if not rows:
        return "| |"
    worst = min(rows, key=lambda row: row["statistic"]["matches"])
    cost = min(row["cost"] for row in rows)
    return f"{cost:.2f} | {worst['statistic']['matches']} `{worst['verdict']}` | {len(rows)}"


def print_results(model):
    columns = ("accuracy_before", "accuracy_after", "agreement", "matches", "cpu_seconds", "peak_mb")
    print()
    for path in sorted(WORK.glob(f"{model}-*-?.json")):
        print(path.stem, {name: json.loads(path.read_text())[name] for name in columns})
    veiled, paper = (results(model, profile) for profile in PROFILES)
    for attack in veiled | paper:
        print(f"| `{attack}` | {cells(veiled.get(attack))} | {cells(paper.get(attack))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=["resnet20", "resnet56"])
    parser.add_argument("--profiles", nargs="*", default=PROFILES)
    parser.add_argument("--keys", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--batches", nargs="*", choices=list(BATCHES), default=list(BATCHES))
    parser.add_argument("--baseline", action="store_true", help="also time one plain epoch")
    options = parser.parse_args()
    for batch, model, profile, key in itertools.product(
        options.batches, options.models, options.profiles, options.keys
    ):
        measure(model, profile, key, batch)
    for model in options.models:
        print_results(model)
        if options.baseline:
            print("plain epoch", plain_epoch(model))


if __name__ == "__main__":
    main()
