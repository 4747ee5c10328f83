"""Both chain profiles under every attack on CIFAR-10. Prints the worst key for each attack.

The whole grid takes most of a day on 2 cores. Each result is kept, so any part can be run at any time.
"""

import argparse
import itertools
import json
from collections import defaultdict

from benchmarks.cifar import WORK, images, kept, marked, run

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


def print_results(model, profile):
    embeds = [json.loads(path.read_text()) for path in sorted(WORK.glob(f"{model}-{profile}-?.json"))]
    columns = ("accuracy_before", "accuracy_after", "agreement", "cpu_seconds", "peak_mb")
    print(f"\n{model}, {profile}:", *({name: embed[name] for name in columns} for embed in embeds), sep="\n")
    results = defaultdict(dict)
    for path, batch in itertools.product(WORK.glob(f"{model}-{profile}-?.json"), BATCHES):
        if (found := path.with_name(f"{path.stem}-{batch}.json")).exists():
            rows = json.loads(found.read_text())["rows"]
            for row in rows:
                results[row["attack"]][path.stem] = row | {"cost": rows[0]["quality"] - row["quality"]}
    for attack, by_key in results.items():
        worst = min(by_key.values(), key=lambda row: row["statistic"]["matches"])
        cells = f"{worst['cost']:.2f} | {worst['statistic']['matches']} | {worst['verdict']} | {len(by_key)}"
        print(f"| {attack} | {cells} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=["resnet20", "resnet56"])
    parser.add_argument("--profiles", nargs="*", default=["veiled", "paper"])
    parser.add_argument("--keys", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--batches", nargs="*", choices=list(BATCHES), default=list(BATCHES))
    options = parser.parse_args()
    for batch, model, profile, key in itertools.product(
        options.batches, options.models, options.profiles, options.keys
    ):
        measure(model, profile, key, batch)
    for model, profile in itertools.product(options.models, options.profiles):
        print_results(model, profile)


if __name__ == "__main__":
    main()
