"""Every command, Python entry point and HTTP route, at a usual size and at ten times it, beside a baseline.

The models are toys, so the figures are Chainmark's own overhead and its growth. It exits with 1 if any
time or memory grows faster than its input, or if a command or route is left out.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from authority.cli import main as authority
from benchmarks.interfaces import embedding, service, verifying
from benchmarks.interfaces.bench import SCALES, Bench
from owner_kit.cli import main as owner_kit

PARTS = {"embedding": embedding.measure, "verifying": verifying.measure, "service": service.measure}


def commands(name, command):
    if not hasattr(command, "list_commands"):
        return [name]
    below = ((f"{name} {word}", command.get_command(None, word)) for word in command.list_commands(None))
    return [found for pair in below for found in commands(*pair)]


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def print_table(small, large):
    """Returns the rows that grow too fast."""
    print("| What | Input | Time | ×10 | MiB | ×10 | Baseline | Times as fast | ×10 |\n" + "|---" * 9 + "|")
    steep = []
    for name, one in small.items():
        ten = large[name]
        times, memory = (
            (duration(row.seconds) for row in (one, ten)),
            (f"{row.peak_mb:.0f}" for row in (one, ten)),
        )
        ratios = (f"{row.baseline.seconds / row.seconds:.2g}" for row in (one, ten))
        print(f"| {' | '.join([f'`{name}`', one.size, *times, *memory, one.baseline.name, *ratios])} |")
        steep += [name] * (max(ten.seconds / one.seconds, ten.peak_mb / one.peak_mb) > SCALES[1])
    return steep


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    chosen = parser.parse_args().parts
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with tempfile.TemporaryDirectory() as folder:
        benches = [Bench(Path(folder), scale) for scale in SCALES]
        for part in chosen or PARTS:
            for bench in benches:
                PARTS[part](bench)
    problems = [f"{name} grows faster than its input." for name in print_table(*(b.rows for b in benches))]
    every = [] if chosen else commands("authority", authority) + commands("owner-kit", owner_kit)
    timed = [f"{name} " for name in benches[0].rows]
    problems += [
        f"{name} is not timed." for name in every if not any(row.startswith(f"{name} ") for row in timed)
    ]
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
