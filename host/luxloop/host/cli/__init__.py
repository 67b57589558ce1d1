"""The `luxloop` command. Commands import what they need when they run, so help is instant."""

import click

from luxloop.host.cli.commands.build import build
from luxloop.host.cli.commands.calibrate import calibrate
from luxloop.host.cli.commands.capacity import capacity
from luxloop.host.cli.commands.doctor import doctor
from luxloop.host.cli.commands.generate import generate
from luxloop.host.cli.commands.listen import listen
from luxloop.host.cli.commands.predict import predict
from luxloop.host.cli.commands.reproduce import reproduce
from luxloop.host.cli.commands.scope import scope
from luxloop.host.cli.commands.train import train
from luxloop.host.cli.commands.tune import tune
from luxloop.host.cli.commands.verify import verify
from luxloop.host.cli.waiting import ResumableCommands


@click.group(
    cls=ResumableCommands,
    commands=[
        train,
        tune,
        predict,
        listen,
        generate,
        capacity,
        reproduce,
        verify,
        calibrate,
        scope,
        build,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="luxloop")
def main() -> None:
    """Train and run physical reservoir computers, on a model or on their gateware."""
