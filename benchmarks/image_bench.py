"""What the image benchmarks share: the owner's model for each task, and a journal of finished rows."""

import argparse
import fnmatch
import json
import time
from functools import cache, cached_property, partial

from boltons.fileutils import atomic_save

from benchmarks.cifar import ROOT
from benchmarks.image_tasks import pairs
from owner_kit.image_to_image.copying import Recipe, train_copy
from owner_kit.image_to_image.examples import Examples, answer
from owner_kit.image_to_image.quality import psnr, ssim
from owner_kit.image_to_image.stress import outcome
from owner_kit.image_to_image.thefts import Thief
from protocol.claim import Claim

WORK = ROOT / "build" / "image-benchmarks"
OWNER = Recipe("unet", 3000, augmented=False, seed=99)
THIEF_STEPS = 4000
MEASURED = 30


class KeptThief(Thief):
    """Keeps the plain copy between runs, since many rows go on from it."""

    def __init__(self, task, marker, recipe, checkpoint):
        mark = (lambda pictures: pictures) if marker is None else partial(answer, marker)
        super().__init__(
            lambda queries: mark(task.model(queries)), task.thiefs.inputs, task.thiefs.outputs, recipe
        )
        self.stolen, self.checkpoint = Examples(self.inputs, mark(task.unseen)), checkpoint

    @cached_property
    def copy(self):
        return train_copy(self.stolen, self.recipe, checkpoint=self.checkpoint)


class Task:
    """The owner's model, its answers on the owner's pictures, and the pictures that only the thief has."""

    def __init__(self, name):
        self.name, self.work = name, WORK / name
        self.work.mkdir(parents=True, exist_ok=True)
        own, self.thiefs = Examples(*pairs(name, "owner")), Examples(*pairs(name, "thief"))
        self.model = partial(answer, train_copy(own, OWNER, checkpoint=self.work / "owner.pt"))
        self.examples = Examples(own.inputs, self.model(own.inputs))
        self.truth = own[:MEASURED]
        self.unseen = self.model(self.thiefs.inputs)

    def thief(self, marker, seed, name):
        """With no marker, an honest competitor who learned from unmarked answers."""
        return KeptThief(self, marker, Recipe("unet", THIEF_STEPS, seed=seed), self.work / f"copy-{name}.pt")

    def quality(self, thief):
        marked = thief.stolen.outputs
        return {"psnr": round(psnr(marked, self.unseen), 2), "ssim": round(ssim(marked, self.unseen), 4)}

    def theft(self, thief, name, claim):
        result = outcome(next(theft for theft in thief.thefts() if theft.name == name), claim, self.truth)
        return {"thief_psnr": round(result.quality, 2), **figures(result.assessment.finding)}


task = cache(Task)


def figures(finding):
    facts = {name: value for name, value in finding.statistic.items() if name != "votes"}
    return {
        "verdict": finding.verdict,
        "log10_bound": finding.log10_bound,
        "probes": finding.queries,
        **facts,
    }


def kept_claim(path, make):
    if not path.exists():
        with atomic_save(str(path), overwrite_part=True) as file:
            file.write(make().to_bytes())
    return Claim.from_bytes(path.read_bytes())


def run_rows(topic, rows, measure):
    """Print each row that the command line asks for, measuring those that docs/results/TOPIC.jsonl lacks."""
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help=f"rows such as {rows[0]!r}, with wildcards"
    )
    journal = ROOT / "docs" / "results" / f"{topic}.jsonl"
    journal.parent.mkdir(exist_ok=True)
    lines = journal.read_text().splitlines() if journal.exists() else []
    done = {row["row"]: row for row in map(json.loads, lines)}
    for row in [row for pattern in parser.parse_args().patterns for row in fnmatch.filter(rows, pattern)]:
        if row not in done:
            started = time.process_time()
            done[row] = {
                "row": row,
                **measure(*row.split("/")),
                "cpu_seconds": round(time.process_time() - started),
            }
            with journal.open("a") as file:
                print(json.dumps(done[row]), file=file)
        print(json.dumps(done[row]), flush=True)
    print(f"{len(set(rows) & set(done))} of {len(rows)} rows are measured.")
