"""Options and output that several commands share."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

home_option = click.option(
    "--home",
    envvar="AUTHORITY_HOME",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The authority's folder. By default it is in the user's data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
trust_option = click.option("--trust", required=True, type=EXISTING_FILE, help="The authority's trust.json.")
evidence_option = click.option(
    "--evidence",
    type=click.Path(exists=True, path_type=Path),
    help="The report's evidence, or a ruling's folder.",
)


def show(as_json: bool, result: Any, lines: Iterable[str]) -> None:
    """Names come from strangers, so no control character of theirs reaches the terminal."""
    if as_json:
        click.echo(json.dumps(result, indent=2, default=str))
        return
    click.echo("\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines))
