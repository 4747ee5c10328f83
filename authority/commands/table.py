import re
from fractions import Fraction

import click

from authority.commands._options import json_option, show

_POWER = re.compile(r"(2|10)(?:\^|\*\*)\(?-(\d{1,4})\)?")
_DECIMAL = re.compile(r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(e[-+]?\d{1,3})?(%?)")


def _exact(context: click.Context, option: click.Parameter, text: str) -> Fraction:
    text = "".join(text.lower().replace("−", "-").split())
    if power := _POWER.fullmatch(text):
        return Fraction(1, int(power[1]) ** int(power[2]))
    if decimal := _DECIMAL.fullmatch(text):
        return Fraction(text.rstrip("%")) / (100 if decimal[3] else 1)
    raise click.BadParameter("write a probability as 0.99, 99%, 1e-32 or 2^-128.")


@click.command("table")
@click.option(
    "--classes", required=True, type=click.IntRange(max=10**9), help="How many classes the model has."
)
@click.option(
    "--survival",
    default="0.99",
    show_default=True,
    callback=_exact,
    help="The chance that one trigger keeps its label in a stolen model.",
)
@click.option(
    "--forgery",
    default="1e-32",
    show_default=True,
    callback=_exact,
    help="The most that a forger may succeed.",
)
@json_option
def command(classes: int, survival: Fraction, forgery: Fraction, as_json: bool) -> None:
    """Compute the shortest chain, and its threshold, that a forger fails and the owner passes."""
    from protocol.maths import binomial
    from protocol.verdict import log10

    plan = binomial.plan(classes, survival, forgery)
    forger = log10(binomial.tail(plan.length, plan.threshold, Fraction(1, classes)))
    owner = float(binomial.tail(plan.length, plan.threshold, survival)) if survival < 1 else 1.0
    result = {"length": plan.length, "threshold": plan.threshold}
    show(
        as_json,
        result | {"classes": classes, "log10_forgery": forger, "owner_success": owner},
        [
            f"{plan.length} triggers, of which {plan.threshold} must match.",
            f"A forger passes with probability at most 10^{forger:g}, and the owner with {owner:.4f}.",
        ],
    )
