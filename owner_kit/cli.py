"""The `owner-kit` command."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from owner_kit import commands
from protocol.errors import ChainmarkError, first_line

BAD_INPUT, INTERRUPTED = 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__) if module.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = cmd_name in self.list_commands(ctx)
        return import_module(f"{commands.__name__}.{cmd_name}").command if known else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted. Run the same command again to carry on.", err=True)
            sys.exit(INTERRUPTED)
        except Exception as error:
            if os.environ.get("CHAINMARK_DEBUG"):
                raise
            click.echo(f"Error: {_explain(error)}", err=True)
            sys.exit(BAD_INPUT)


def _explain(error: Exception) -> str:
    if isinstance(error, ChainmarkError):
        return str(error)
    if isinstance(error, click.ClickException):
        return f"{error.format_message()} See --help."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename or 'while writing'}. Fix that and run the command again."
    return f"{type(error).__name__}: {first_line(error)}. Set CHAINMARK_DEBUG=1 to see where it came from."


@click.group(cls=_Commands)
@click.version_option(package_name="chainmark")
def main() -> None:
    """Mark a model that you own, and see how the mark stands up to a thief."""
