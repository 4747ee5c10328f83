from pathlib import Path
from typing import TextIO

import click

from owner_kit.commands._authority import (
    authority_option,
    claim_argument,
    describe,
    json_option,
    load_claim,
    tell,
    wait_for,
)


@click.command("request")
@claim_argument
@click.option(
    "--model", required=True, metavar="URL|FILE.onnx", help="The suspect: its URL, or a file to upload."
)
@click.option(
    "--token-file",
    type=click.File(encoding="utf-8-sig"),
    help="Holds a token for the suspect's API, which the authority keeps until the request ends.",
)
@click.option("--token-header", metavar="NAME", help="Send that token as this header, not as a Bearer.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Wait, save the report and its evidence, and exit with the verdict's code.",
)
@authority_option
@json_option
def command(
    claim: Path,
    model: str,
    token_file: TextIO | None,
    token_header: str | None,
    out: Path | None,
    url: str,
    as_json: bool,
) -> None:
    """Ask the authority to test a suspect for your mark. This discloses the claim to the authority."""
    from owner_kit.client import AuthorityClient
    from owner_kit.downloads import Download, saved_line

    if token_header and not token_file:
        raise click.UsageError("--token-header needs --token-file.")
    token = token_file.read().strip() if token_file else ""
    bearer = token if " " in token else f"Bearer {token}"
    headers = {} if not token_file else {token_header: token} if token_header else {"Authorization": bearer}
    opened, client, download = load_claim(claim), AuthorityClient(url), out and Download(out)
    job = client.request(opened, model.strip() if "://" in model else Path(model).read_bytes(), headers)
    if not download:
        next_step = f"`owner-kit fetch {job.id} --out report.json` waits for the report."
        tell(as_json, job.model_dump(mode="json"), describe(job), next_step)
        return
    job = wait_for(client, job.id)
    assert job.report
    assert job.verdict
    summary = download.fetch(client, job.report)
    tell(as_json, summary, f"{job.verdict}: {client.url}/reports/{job.report}", saved_line(summary))
    raise click.exceptions.Exit(job.verdict.exit_code)
