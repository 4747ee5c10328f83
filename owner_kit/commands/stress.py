from pathlib import Path

import click

PATH = click.Path(path_type=Path)


@click.command("stress")
@click.argument("out", type=PATH)
@click.option("--data", type=PATH, required=True, help="The images that the thief holds.")
@click.option("--model", help="pkg.module:factory, for a model that was marked from Python.")
@click.option(
    "--only", multiple=True, help="An attack, a group such as input, or a pattern such as 'jpeg-*'."
)
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True, help="The thief's training.")
@click.option("--html", type=PATH, help="Where the page goes. [default: OUT.stress.html]")
@click.option("--json", "as_json", is_flag=True)
def command(
    out: Path,
    data: Path,
    model: str | None,
    only: tuple[str, ...],
    epochs: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Attack the marked model in OUT as a thief would, and show what is left of the mark."""
    from rich.console import Console

    from owner_kit.output import claim_path
    from owner_kit.progress import prints_as_progress, say
    from owner_kit.stress import stress
    from owner_kit.stress.views import as_html, as_table

    page = html or claim_path(out).with_suffix(".stress.html")
    if page.suffix.lower() not in (".html", ".htm") or not page.parent.is_dir():
        raise click.UsageError("--html must name an .html file in a folder that exists.")
    with prints_as_progress():
        report = stress(out, data, model=model, only=only, epochs=epochs)
    if as_json:
        click.echo(report.model_dump_json())
    else:
        Console(markup=False).print(as_table(report))
    page.write_text(as_html(report, out.name), encoding="utf-8")
    say(f"Wrote {page}.")
