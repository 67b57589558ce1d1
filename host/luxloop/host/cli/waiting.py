"""How any command stops for a trace that has yet to be recorded."""

import click

from luxloop.boards.instruments.waiting import TraceNeededError
from luxloop.host.cli.output import Commands, echo, print_json, status

WAITING = 3


class _Waiting(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        as_json = "--json" in ctx.args
        try:
            super().invoke(ctx)
        except TraceNeededError as needed:
            if as_json:
                status(str(needed))
                print_json({"waiting": True, **needed.shot})
            else:
                echo(str(needed))
            ctx.exit(WAITING)


class ResumableCommands(Commands, _Waiting):
    """A missing trace is no failure, so it is caught before `Commands` would report one."""
