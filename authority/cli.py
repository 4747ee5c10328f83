"""The `authority` command. Exit codes 0, 1, 3 and 4 are results, so no failure may use one."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from authority import commands
from protocol.errors import ChainmarkError, CheckError, first_line

BAD_INPUT, INTERRUPTED = 2, 130


class _Authority(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return [name for name in names if not name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"authority.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
            raise
        except (KeyboardInterrupt, click.Abort):
            _stop("Interrupted.", INTERRUPTED)
        except click.ClickException as error:
            _stop(f"Error: {error.format_message()} See --help.")
        except (ChainmarkError, CheckError) as error:
            _stop(f"Error: {error}")
        except Exception as error:
            if os.environ.get("CHAINMARK_DEBUG"):
                raise
            if isinstance(error, OSError) and error.filename:
                _stop(f"Error: {error.filename}: {error.strerror}. Check the path and its permissions.")
            _stop(f"Error: {type(error).__name__}: {first_line(error)}. CHAINMARK_DEBUG=1 shows where.")


def _stop(message: str, code: int = BAD_INPUT) -> NoReturn:
    click.echo(" ".join(message.splitlines()), err=True)
    sys.exit(code)


@click.group(cls=_Authority)
@click.version_option(package_name="chainmark")
def main() -> None:
    """Test whether a suspect model carries an owner's mark, and audit the signed reports."""
