from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from authority.commands._options import home_option, json_option, show, trust_option

if TYPE_CHECKING:
    from protocol.reports.trust import Trust


@click.group("keys")
def command() -> None:
    """Rotate and revoke the authority's keys, or follow those changes as an auditor."""


@command.command("list")
@home_option
@json_option
def list_keys(home: Path | None, as_json: bool) -> None:
    """Show each signing key and the stretch of the log that it signed."""
    from authority.office import Office

    office = Office.open(home)
    with office.reading() as session:
        _show_keys(office.trust(session), as_json)


@command.command()
@click.option("--root", is_flag=True, help="Replace the root key, not the signing key.")
@home_option
@json_option
def rotate(root: bool, home: Path | None, as_json: bool) -> None:
    """Replace the signing key and delete the old one. Earlier reports still hold."""
    from authority import keyring
    from authority.office import Office

    _show_keys((keyring.rotate_root if root else keyring.rotate)(Office.open(home)), as_json)


def _time_with_zone(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        if (time := datetime.fromisoformat(text.strip())).tzinfo:
            return time
    raise click.BadParameter("give a time with its zone, such as 2027-01-31T09:00Z.")


@command.command()
@click.argument("key_id")
@click.option(
    "--since",
    callback=_time_with_zone,
    help="When the key was last surely secret. Reports timestamped earlier need no refresh. Default: never.",
)
@home_option
@json_option
def revoke(key_id: str, since: datetime | None, home: Path | None, as_json: bool) -> None:
    """Declare that a signing key may have leaked, replacing it if it is in use."""
    from authority import keyring
    from authority.office import Office

    _show_keys(keyring.revoke(Office.open(home), key_id, since), as_json)


@command.command()
@click.argument("source", metavar="URL|FILE")
@trust_option
@json_option
def follow(source: str, trust: Path, as_json: bool) -> None:
    """Update your trust.json from a service or a newer file, if the keys that you trust vouch for it."""
    from authority import files

    held = files.read_trust(trust)
    if "://" in source:
        from authority.remote import RemoteAuthority

        offered = RemoteAuthority(source).trust()
    else:
        offered = files.read_trust(Path(source))
    offered.check_extends(held)
    files.write_trust(trust, offered)
    _show_keys(offered, as_json)


def _show_keys(trust: "Trust", as_json: bool) -> None:
    keys, lines = trust.root.signing_keys, [f"Trust file version {trust.root.version}."]
    for key in keys:
        state = "revoked" if key.revoked else "in use" if key.end_entry is None else "retired"
        end = "on" if key.end_entry is None else f"to {key.end_entry - 1}"
        lines.append(f"{key.id}  {state:8} entries {key.first_entry} {end}")
    rows = [{"id": key.id, **key.model_dump(mode="json")} for key in keys]
    show(as_json, {"version": trust.root.version, "keys": rows}, lines)
