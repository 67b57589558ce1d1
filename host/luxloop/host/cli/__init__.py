"""The `luxloop` command. Commands import what they need when they run, so help is instant."""

import click

from luxloop.host.cli.build import build
from luxloop.host.cli.calibrate import calibrate
from luxloop.host.cli.capacity import capacity
from luxloop.host.cli.doctor import doctor
from luxloop.host.cli.generate import generate
from luxloop.host.cli.listen import listen
from luxloop.host.cli.predict import predict
from luxloop.host.cli.reproduce import reproduce
from luxloop.host.cli.scope import scope
from luxloop.host.cli.train import train
from luxloop.host.cli.tune import tune
from luxloop.host.cli.verify import verify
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
