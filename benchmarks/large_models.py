"""Marking a published ImageNet classifier with unlabelled photographs, and memory at ten times the data."""

import argparse
import json
import os

from benchmarks.cifar import SHARED, WORK, images, kept, run, weights

SIZES = (5_000, 50_000)


def published(model, key):
    """BSDS's 200 training photographs teach it, and its 200 test photographs measure agreement."""
    out, data = WORK / f"{model.split('/')[-1]}-{key}", ["--data", SHARED / "bsds"]

    def embed():
        done = run("owner-kit", "embed", "--model", model, *data, "--out", out, "--json")
        return done.json() | done.cost()

    print("embed", json.dumps(kept(out.name, embed)), flush=True)
    stress = ["owner-kit", "stress", out, *data, "--only", "resize-crop", "--json"]
    print("stress", json.dumps(kept(f"{out.name}-crop", lambda: run(*stress).json())))


def memory(count):
    """Peak memory does not depend on the number of steps, so the quicker profile stands for both."""
    data = WORK / f"cifar10-{count}"
    for folder in (images() / "train").iterdir():
        (data / folder.name).mkdir(parents=True, exist_ok=True)
        for file in sorted(folder.iterdir())[: count // 10]:
            if not (data / folder.name / file.name).exists():
                os.link(file, data / folder.name / file.name)
    flags = ["--model", "resnet20", "--weights", weights("resnet20"), "--profile", "paper", "--steps", 120]
    return run(
        "owner-kit", "embed", *flags, "--max-drop", 5, "--data", data, "--out", WORK / f"memory-{count}"
    ).cost()


def from_scratch(name, epochs):
    """The chain paper's experiment, beside a plain mixed-precision loop. Meant for a GPU."""
    flags = ["--data", images(name), "--epochs", epochs, "--out", WORK / f"scratch-{name}", "--json"]
    ours = run("owner-kit", "embed", "--model", "resnet18", "--from-scratch", "--profile", "paper", *flags)
    plain = run(
        "python", "-m", "benchmarks.plain_loop", "resnet18", images(name), "--epochs", epochs, "--mixed"
    )
    return ours.json() | ours.cost() | {"plain_loop": plain.cost()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["published", "memory", "scratch"])
    parser.add_argument("--model", default="hf:microsoft/resnet-50")
    parser.add_argument("--key", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    if options.part == "published":
        published(options.model, options.key)
    elif options.part == "memory":
        for count in SIZES:
            print(count, kept(f"memory-{count}", lambda count=count: memory(count)), flush=True)
    else:
        for name in ("cifar10", "cifar100"):
            print(
                name,
                kept(f"scratch-{name}", lambda name=name: from_scratch(name, options.epochs)),
                flush=True,
            )


if __name__ == "__main__":
    main()
