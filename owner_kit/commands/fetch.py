from pathlib import Path

import click

from owner_kit.commands._authority import authority_option, json_option, tell, wait_for

REQUEST_ID_LENGTH = 32


@click.command("fetch")
@click.argument("name", metavar="REQUEST|REPORT")
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="Such as report.json."
)
@authority_option
@json_option
def command(name: str, out: Path, url: str, as_json: bool) -> None:
    """Save a report, and its evidence if you may read it. Waits for a request that is still running."""
    from owner_kit.client import AuthorityClient
    from owner_kit.downloads import Download, saved_line

    client, download, name = AuthorityClient(url), Download(out), name.strip().lower()
    report = wait_for(client, name).report if len(name) == REQUEST_ID_LENGTH else None
    summary = download.fetch(client, report or name)
    tell(as_json, summary, saved_line(summary))
