import json
from pathlib import Path

import click

PATH = click.Path(path_type=Path)


@click.command("mark")
@click.argument("out", type=PATH)
@click.argument("pictures", type=PATH)
@click.option("--to", "destination", type=PATH, required=True, help="The folder for the marked PNG files.")
@click.option("--json", "as_json", is_flag=True)
def command(out: Path, pictures: Path, destination: Path, as_json: bool) -> None:
    """Put the mark in OUT on a folder of PICTURES that your model has already made."""
    from owner_kit.image_to_image.folders import mark_folder
    from owner_kit.image_to_image.stages import load_marker
    from owner_kit.progress import prints_as_progress
    from owner_kit.training import place

    with prints_as_progress():
        marker = load_marker(out)
        place(marker)
        marked, kept = mark_folder(marker, pictures, destination)
    if as_json:
        click.echo(json.dumps({"marked": marked, "already_there": kept, "to": str(destination)}))
    else:
        left = f" {kept} files were already there, and were left as they are." if kept else ""
        click.echo(f"Marked {marked} pictures into {destination}.{left}")
