from pathlib import Path

import click

from owner_kit.commands._authority import authority_option, claim_argument, json_option, load_claim, tell


@click.command("register")
@claim_argument
@authority_option
@json_option
def command(claim: Path, url: str, as_json: bool) -> None:
    """Give a claim its time in the authority's log. Only a commitment is sent."""
    from owner_kit.client import AuthorityClient

    opened, client = load_claim(claim), AuthorityClient(url)
    status = client.register(opened)
    page = f"{client.url}/claims/{status.registration}"
    line = f"Registered on {status.time:%Y-%m-%d at %H:%M:%S %Z}: {page}"
    tell(as_json, status.model_dump(mode="json") | {"page": page}, line)
