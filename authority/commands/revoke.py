from pathlib import Path

import click

from authority.commands._options import home_option, show


@click.command("revoke")
@click.argument("name")
@home_option
def command(name: str, home: Path | None) -> None:
    """Revoke the token of an owner or an auditor. Their claims and reports stay."""
    from authority import accounts
    from authority.office import Office

    accounts.revoke(Office.open(home), name)
    show(False, None, ["Revoked. `authority enrol NAME --new-token` lets them back in."])
