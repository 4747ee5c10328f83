from pathlib import Path

import click

from authority.commands._options import EXISTING_FILE, home_option, show

MAX_CERTIFICATE_BYTES = 1 << 20


@click.command("timestamps")
@click.option("--url", help="An RFC 3161 timestamp authority, run by someone else.")
@click.option("--root", type=EXISTING_FILE, help="Its root certificate, in PEM.")
@click.option("--off", is_flag=True, help="Stop timestamping. Earlier timestamps still verify.")
@home_option
def command(url: str | None, root: Path | None, off: bool, home: Path | None) -> None:
    """Have every later report timestamped by an outside party."""
    from authority import files, keyring, remote
    from authority.office import Office
    from protocol.reports.timestamp import first_certificate

    if (url is None, root is None) != (off, off):
        raise click.UsageError("Give --url with --root, or --off alone.")
    office = Office.open(home)
    if url and root:
        pem = first_certificate(files.read_limited(root, MAX_CERTIFICATE_BYTES))
        remote.timestamp(url, b"a trial, before anything depends on it", [pem])
        keyring.add_timestamp_root(office, pem)
    office.home.save_settings(office.home.settings().model_copy(update={"timestamp_url": url}))
    show(
        False,
        None,
        ["Timestamps are off." if off else f"Timestamps are on. Publish {office.home.trust_file}."],
    )
