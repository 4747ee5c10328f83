import click

from owner_kit.commands._authority import authority_option, json_option, tell


@click.command("share")
@click.argument("report")
@click.option("--with", "added", multiple=True, metavar="AUDITOR", help="Let this enrolled auditor read it.")
@click.option(
    "--without", "removed", multiple=True, metavar="AUDITOR", help="Stop this one from fetching it."
)
@authority_option
@json_option
def command(report: str, added: tuple[str, ...], removed: tuple[str, ...], url: str, as_json: bool) -> None:
    """Show or change who may read a report's evidence. Whoever has read it knows the mark."""
    from owner_kit.client import AuthorityClient
    from protocol.errors import ChainmarkError

    client = AuthorityClient(url)
    auditors = client.readers(report)
    if strangers := set(removed) - set(auditors):
        raise ChainmarkError(
            f"It is not shared with {min(strangers)}. Leave the options out to see the names."
        )
    if added or removed:
        auditors = client.readers(report, sorted({*auditors, *added} - set(removed)))
    tell(as_json, {"auditors": auditors}, f"Shared with: {'; '.join(auditors) or 'nobody'}.")
