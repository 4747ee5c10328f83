"""The owner's work: marking, stressing and applying a mark, as commands and from Python."""

from benchmarks.interfaces.bench import KINDS
from protocol.pixels import encode
from tests.support import images

PHOTOS, PICTURES, OUTPUTS = "1,200 images", "60 pictures", "20 of 256 × 256"


def measure(bench):
    folder, scale, inputs = bench.folder, bench.scale, bench.inputs
    training = bench.baseline("2 plain epochs", bench.script("plain_training", inputs["photos"]))
    running = bench.baseline(
        "the model alone", bench.script("plain_pictures", inputs["pictures"], folder / "plain")
    )
    for kind, flags in KINDS.items():
        size, baseline = (PHOTOS, training) if "photos" in flags else (PICTURES, running)
        done = bench.embed(kind)
        bench.add(f"owner-kit embed ({kind})", size, done.seconds, done.peak_mb, baseline)
    for name, script in (("embed()", "embed"), ("TrainingMark", "training_mark")):
        bench.time(
            name, PHOTOS, bench.script(script, inputs["weights"], 1200 * scale, folder / script), training
        )

    stress = (
        f"owner-kit stress {bench.marked('veiled')} --data {inputs['photos']} --only input --only 'tune-*'"
    )
    bench.time("owner-kit stress (chain)", PHOTOS, stress, training)
    stress = f"owner-kit stress {bench.marked('spread')} --data {inputs['pictures']} --only 'resold-*'"
    bench.time("owner-kit stress (spread)", PICTURES, stress, running)

    outputs = images.write_pictures(folder / "outputs", 20 * scale, side=256)
    running = bench.baseline("the model alone", bench.script("plain_pictures", outputs, folder / "plain"))
    for kind in ("spread", "structure"):
        mark = f"owner-kit mark {bench.marked(kind)} {outputs} --to {folder / 'published' / kind}"
        bench.time(f"owner-kit mark ({kind})", OUTPUTS, mark, running)
        bench.time(
            f"load_marker() ({kind})",
            OUTPUTS,
            bench.script("load_marker", bench.marked(kind), 20 * scale),
            running,
        )

    (folder / "first.png").write_bytes(encode(images.pictures(1, 224)[0]))
    chain = f"owner-kit chain --profile paper --image {folder / 'first.png'} --key-hex 00 --classes 10"
    bench.time("owner-kit chain", "38 of 224 × 224", f"{chain} --length {38 * scale}")
    for program in ("owner-kit", "authority"):
        bench.time(f"{program} --help", "none", f"{program} --help")
