from pathlib import Path

import click

from authority.commands._options import home_option, json_option, show


@click.command("accounts")
@home_option
@json_option
def command(home: Path | None, as_json: bool) -> None:
    """List who is enrolled."""
    from authority.accounts import everyone
    from authority.office import Office

    with Office.open(home).reading() as session:
        rows = [
            {"account": each.id, "role": each.role, "active": bool(each.token_sha256), "name": each.name}
            for each in everyone(session)
        ]
    lines = [
        f"{r['account']:>5}  {r['role']:8} {'active' if r['active'] else 'revoked':8} {r['name']}"
        for r in rows
    ]
    show(as_json, rows, lines or ["Nobody is enrolled. Run `authority enrol NAME`."])
