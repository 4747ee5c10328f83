from pathlib import Path

import click

from authority.commands._options import home_option, json_option, show


@click.command("enrol")
@click.argument("name")
@click.option("--auditor", is_flag=True, help="An auditor, who may read the evidence that owners share.")
@click.option("--new-token", is_flag=True, help="Replace the token of someone already enrolled.")
@home_option
@json_option
def command(name: str, auditor: bool, new_token: bool, home: Path | None, as_json: bool) -> None:
    """Enrol an owner or an auditor, and print their token.

    Enrol each real party once: challenges are counted by account. Reports give an owner's NAME in public.
    """
    from authority import accounts
    from authority.office import Office

    token = accounts.enrol(Office.open(home), name, "auditor" if auditor else "owner", new_token=new_token)
    show(as_json, {"name": accounts.tidy_name(name), "token": token}, [token])
    if not as_json:
        click.echo("The token is not shown again. owner-kit reads it from AUTHORITY_TOKEN.", err=True)
