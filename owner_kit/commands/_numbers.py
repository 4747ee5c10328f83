"""Flags that take a few numbers, typed in any of the usual ways."""

import re

import click


def numbers(text: str) -> tuple[float, ...]:
    """Such as 0.5 or 0.485,0.456,0.406."""
    try:
        return tuple(float(part) for part in re.split(r"[,\s]+", text.strip(" ,()[]")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not numbers with commas between them.") from None


def size(text: str) -> tuple[int, int]:
    """Such as 224 or 240x320, height first."""
    match = re.fullmatch(r"([1-9]\d{0,3})(?:[x×,]([1-9]\d{0,3}))?", text.lower().replace(" ", ""))
    if not match:
        raise click.BadParameter(f"{text!r} is not a size such as 224 or 240x320.")
    return int(match[1]), int(match[2] or match[1])


class NumberListCommand(click.Command):
    """Also reads `--mean 0.485 0.456 0.406`, which click cannot beside `--mean 0.5`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        joined: list[str] = []
        for arg in args:
            if joined[-2:-1] in (["--mean"], ["--std"]) and re.fullmatch(r"[\d.,]+", arg):
                joined[-1] += f" {arg}"
            else:
                joined.append(arg)
        return super().parse_args(ctx, joined)
