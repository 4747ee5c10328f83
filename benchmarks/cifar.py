"""The CIFAR-10 images and third-party ResNets that the classifier benchmarks share."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
WORK = ROOT / "build" / "benchmarks"
# Linux counts a parent's memory in its child's peak, so a small process stands between.
LAUNCHER = r"""
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
took = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
print("\0", os.waitstatus_to_exitcode(status), *took, usage.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def json(self):
        return json.loads(self.output)

    def cost(self):
        return {
            "seconds": round(self.seconds, 1),
            "cpu_seconds": round(self.cpu_seconds, 1),
            "peak_mb": round(self.peak_mb),
        }


def run(*command, expect=(0,), **environment):
    """One command of this environment, in a process of its own so that its peak memory is its own."""
    homes = {"OWNER_KIT_HOME": str(WORK / "owner"), "AUTHORITY_HOME": str(WORK / "authority")}
    program = Path(sys.executable).with_name(command[0])
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, program, *map(str, command[1:])],
        env=os.environ | homes | environment,
        stdout=subprocess.PIPE,
        text=True,
    )
    output, _, usage = done.stdout.rpartition("\0")
    code, *cost = map(float, usage.split())
    if code not in expect:
        raise RuntimeError(f"{command[:2]} exited with {code:g}")
    return Run(output, *cost)


def kept(name, measure):
    """Long measurements are kept in WORK, so that a benchmark can be stopped and carried on."""
    path = WORK / f"{name}.json"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def images(name="cifar10"):
    kept(name, lambda: run("python", SHARED / "unpack_cifar.py", name, WORK / name).cost())
    return WORK / name


def weights(model):
    return SHARED / "weights" / f"cifar10-{model}.safetensors"


def plain_epoch(model):
    """What one epoch of the baseline costs."""
    return kept(
        f"epoch-{model}", lambda: run("python", "-m", "benchmarks.plain_loop", model, images()).cost()
    )


def marked(model, profile, key):
    """The folder of a model marked under default settings, and what `embed` printed and cost."""
    out = WORK / f"{model}-{profile}-{key}"

    def embed():
        flags = ["--model", model, "--weights", weights(model), "--data", images(), "--profile", profile]
        done = run("owner-kit", "embed", *flags, "--out", out, "--json")
        return done.json() | done.cost()

    return out, kept(out.name, embed)
