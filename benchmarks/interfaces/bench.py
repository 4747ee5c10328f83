"""The rows of one size, and the toy models that they are measured on."""

import re
import shlex
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from benchmarks.cifar import ROOT, run
from tests.support import images, owner
from tests.support.authority import service_for_owners

SCALES = (1, 10)
CLASSIFIER = f"--model {owner.FACTORY} --weights {{weights}} --data {{photos}} --max-drop 2"
IMAGE_MODEL = "--model tests.support.images:Smoother --data {pictures}"
# The flags of `embed` for each kind of claim.
KINDS = {
    "paper": f"{CLASSIFIER} --profile paper",
    "veiled": CLASSIFIER,
    "chain and spread": f"{CLASSIFIER} --authority {{url}}",
    "spread": f"{IMAGE_MODEL} --authority {{url}}",
    "structure": f"{IMAGE_MODEL} --authority {{url}} --scheme structure --steps 150 --psnr 30",
}


@dataclass(frozen=True)
class Baseline:
    name: str
    seconds: float


@dataclass(frozen=True)
class Row:
    size: str
    seconds: float
    peak_mb: float
    baseline: Baseline


class Bench:
    def __init__(self, root, scale):
        self.root, self.folder, self.scale, self.rows = root, root / str(scale), scale, {}
        self.folder.mkdir()

    def run(self, line, expect=(0,)):
        homes = {"OWNER_KIT_HOME": str(self.folder / "owner"), "AUTHORITY_HOME": str(self.folder / "home")}
        return run(*shlex.split(line), expect=expect, PYTHONPATH=str(ROOT), **homes)

    def time(self, name, size, line, baseline=None, expect=(0,)):
        done = self.run(line, expect)
        self.add(name, size, done.seconds, done.peak_mb, baseline or self.torch_import)
        return done

    def add(self, name, size, seconds, peak_mb, baseline):
        self.rows[name] = Row(size, seconds, peak_mb, baseline)
        print(f"×{self.scale} {name}: {seconds:.3g} s", file=sys.stderr)

    def script(self, *arguments):
        return f"python -m benchmarks.interfaces.scripts {shlex.join(map(str, arguments))}"

    def baseline(self, name, line):
        return Baseline(name, self.run(line).seconds)

    @cached_property
    def torch_import(self):
        return Baseline("`import torch`", min(self.run("python -c 'import torch'").seconds for _ in range(2)))

    @cached_property
    def inputs(self):
        torch.save(owner.trained().state_dict(), self.folder / "weights.pt")
        return {
            "weights": self.folder / "weights.pt",
            "photos": owner.write_classes(self.folder / "photos", 1200 * self.scale),
            "pictures": images.write_pictures(self.folder / "pictures", 60 * self.scale, side=64),
        }

    def embed(self, kind):
        """The folder of a marked model, and what making it cost."""
        with service_for_owners(self.folder / f"registry {kind}") as url:
            flags = KINDS[kind].format(url=url, **self.inputs)
            return self.run(f"owner-kit embed {flags} --out {self.marked(kind, self.scale)}")

    def marked(self, kind, scale=1):
        return self.root / str(scale) / kind.replace(" ", "-")

    def usual(self, kind):
        """The model marked at the usual size, which is made now if no row has made it."""
        if not self.marked(kind).exists():
            self.embed(kind)
        return self.marked(kind)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_mb(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
