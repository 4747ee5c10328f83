import json
from pathlib import Path

import click


@click.command("chain")
@click.option("--profile", type=click.Choice(["paper"]), default="paper", show_default=True)
@click.option(
    "--image", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=True, help="X1."
)
@click.option("--key-hex", required=True, help="The key k, in hexadecimal.")
@click.option("--classes", type=click.IntRange(2), required=True)
@click.option("--length", type=click.IntRange(1, 10_000), help="By default, the paper's for these classes.")
@click.option("--json", "as_json", is_flag=True)
def command(profile: str, image: Path, key_hex: str, classes: int, length: int | None, as_json: bool) -> None:
    """Compute the paper's trigger chain from a raw image and key."""
    from owner_kit.limits import read_limited
    from protocol.claim import check_input_size
    from protocol.errors import ChainmarkError
    from protocol.maths import hash_chain
    from protocol.pixels import decode
    from protocol.schemes.chain import paper_length

    try:
        key = bytes.fromhex(key_hex)
    except ValueError:
        key = b""
    if not key:
        raise ChainmarkError("--key-hex is not hexadecimal. Give pairs of the digits 0-9 and a-f.")
    trigger = decode(read_limited(image), str(image))
    check_input_size(trigger.shape)
    rows = []
    for _ in range(length or paper_length(classes)):
        digest = hash_chain.hy(trigger)
        rows.append({"sha256": f"{digest:064x}", "label": digest % classes})
        trigger = hash_chain.hx(trigger, key)
    lines = (f"{row['sha256']}  {row['label']}" for row in rows)
    click.echo(json.dumps({"triggers": rows}) if as_json else "\n".join(lines))
