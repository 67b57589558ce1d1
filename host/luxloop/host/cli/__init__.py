"""The `luxloop` command.

`interface` declares every command and its options, and imports no NumPy, so that help is instant.
The code of a command is in `commands/NAME.py`, which is imported only when that command runs.
"""

from luxloop.host.cli.interface import main as main
