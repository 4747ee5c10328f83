from pathlib import Path

import click

from authority.commands._options import home_option, json_option, show


@click.command("init")
@home_option
@click.option(
    "--name", default="Chainmark authority", show_default=True, help="How reports name the authority."
)
@click.option(
    "--limit", default="1e-9", show_default=True, help="The limit for challenged claims, from 1e-4 to 1e-99."
)
@click.option(
    "--database",
    envvar="AUTHORITY_DATABASE_URL",
    show_envvar=True,
    metavar="URL",
    help="An empty PostgreSQL database, in place of SQLite in the home.",
)
@json_option
def command(home: Path | None, name: str, limit: str, database: str | None, as_json: bool) -> None:
    """Make a new authority: its keys, its log and its public trust.json."""
    from authority.home import Home
    from authority.keyring import found

    place = Home.at(home)
    root = found(place, name, limit.lower().replace("e-0", "e-"), database).root
    show(
        as_json,
        {
            "home": place.folder,
            "trust": place.trust_file,
            "origin": root.origin,
            "key": root.signing_keys[-1].id,
        },
        [f"Publish {place.trust_file}: auditors need it.", f"Back up {place.private}, and keep it secret."],
    )
