"""The option that chooses the file type of a command's pictures."""

import click

figure_format_option = click.option(
    "--figure-format",
    type=click.Choice(["png", "pdf", "svg"]),
    default="png",
    help="The file type of the plots.",
)
