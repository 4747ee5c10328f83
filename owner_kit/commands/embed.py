import json
import unicodedata
from pathlib import Path
from typing import Any

import click

from owner_kit.commands._numbers import NumberListCommand, numbers, size

PATH = click.Path(path_type=Path)


@click.command("embed", cls=NumberListCommand)
@click.option("--model", required=True, help="pkg.module:factory, hf:NAME, timm:NAME, or resnet18, 20 or 56.")
@click.option("--weights", type=PATH, help="A safetensors or torch file.")
@click.option("--data", type=PATH, required=True, help="A folder, .zip, .npz or .parquet of images.")
@click.option("--out", type=PATH, required=True, help="A new folder. The secret goes to OUT.claim.")
@click.option("--mean", type=numbers, help="For a module that expects normalised input.")
@click.option("--std", type=numbers, help="Likewise.")
@click.option("--size", type=size, help="The model's input size, if the images have another.")
@click.option(
    "--scheme",
    "schemes",
    type=click.Choice(["chain", "structure", "spread"]),
    multiple=True,
    help="[default: chain for a classifier, with spread under --authority; spread for an image model]",
)
@click.option("--authority", metavar="URL", help="Log the claim with this authority, using AUTHORITY_TOKEN.")
@click.option(
    "--profile", type=click.Choice(["paper", "veiled"]), help="The chain's triggers. [default: veiled]"
)
@click.option(
    "--max-drop", type=float, help="The most points of accuracy to lose. [default: 0.5; 0.7 with spread]"
)
@click.option("--survival", type=float, help="Plan the chain for this share of triggers to survive a thief.")
@click.option("--steps", type=int, help="Training steps in a round.")
@click.option(
    "--class-names", type=PATH, help="A text file with one name a line, in the order of the outputs."
)
@click.option(
    "--from-scratch", is_flag=True, default=None, help="Train the classifier, with the mark, from the start."
)
@click.option("--epochs", type=int, help="With --from-scratch. [default: 30]")
@click.option(
    "--psnr", type=float, help="Image models: the mark's faintness, in dB. [default: 40 for spread]"
)
@click.option(
    "--into-weights", is_flag=True, default=None, help="Image models: train the mark into the network."
)
@click.option("--structure", help="sobel, canny, or a segmenter as pkg.module:factory. [default: sobel]")
@click.option("--colour-step", type=int, help="Of the structure's code: 10, 20 or 30. [default: 20]")
@click.option("--preset", type=click.Choice(["small", "medium", "paper"]), help="The size of HNet and EXNet.")
@click.option("--json", "as_json", is_flag=True)
def command(model: str, data: Path, out: Path, class_names: Path | None, as_json: bool, **flags: Any) -> None:
    """Mark a model. Writes it to OUT/, and the secret claim to OUT.claim."""
    from owner_kit import processes
    from owner_kit.embedding import embed
    from owner_kit.progress import prints_as_progress

    settings = {name: value for name, value in flags.items() if value is not None}
    if class_names:
        settings["class_names"] = _read_names(class_names)
    with processes.joined(), prints_as_progress():
        marked = embed(model, data, out, **settings)
        if processes.rank() > 0:
            return
    written = f"Wrote {marked.out}/ and {marked.claim}. Keep the claim secret, and back it up."
    click.echo(json.dumps(marked.summary()) if as_json else "\n".join([*marked.notes, written]))


def _read_names(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise click.UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if names := [" ".join(unicodedata.normalize("NFC", line).split()) for line in lines if line.strip()]:
        return names
    raise click.UsageError(f"{path} is empty. Write one class name on each line.")
