"""`luxloop listen`."""

from __future__ import annotations

import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luxloop.host import defaults
from luxloop.host.cli import choices, hardware
from luxloop.host.cli import options as shared
from luxloop.host.cli.output import echo, note, print_json, printable, status
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.learning.realtime.listening import Blocks


@click.command()
@click.argument("model_path", metavar="MODEL", type=shared.FILE)
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--microphone",
    is_flag=False,
    flag_value="",
    metavar="[DEVICE]",
    help="Listen to the usual input, or to one by its number or name.",
)
@click.option(
    "--rate",
    type=click.IntRange(1000, 1_000_000),
    metavar="HZ",
    help="The sound has no header: it is one channel of 16-bit samples at this rate.",
)
@click.option("--pause", default=defaults.PAUSE, metavar="SECONDS", help="What ends a word.")
@click.option("--show-unknown", is_flag=True, help="Print the sounds that are passed over too.")
@click.option("--board", metavar="BOARD", help="[default: the one it was trained on]")
@hardware.bench_options
@hardware.calibration_option
@hardware.digital_delay_option
@shared.json_option
def listen(model_path: Path, file: str | None, as_json: bool, **options: Any) -> None:
    """Find the words in continuous sound, and print each with its time as it comes.

    FILE is a recording, or - for standard input. With no FILE, it is what is piped in, or else the
    microphone. Ctrl-C ends it. Sounds that MODEL does not know are passed over.
    """
    from luxloop.host.learning.realtime.listening import Listener

    started = time.perf_counter()
    model, setup = choices.load_model(model_path, options)
    listener = Listener(model, setup, options["pause"])
    if listener.model.confidence is None:
        note(f"{model_path} cannot tell unknown sounds, so none is passed over: train it again.")
    found: dict[bool, list[dict[str, object]]] = {False: [], True: []}
    counts = {False: 0, True: 0}
    with ExitStack() as opened:
        blocks, name, is_live = _open(file, options["microphone"], options["rate"], opened)
        if is_live:  # Ctrl-C is how that sound ends
            opened.enter_context(suppress(KeyboardInterrupt))
        for word in listener.words(blocks, name):
            counts[word.unknown] += 1
            if as_json:
                times = {key: round(getattr(word, key), 3) for key in ("start", "end", "found")}
                text = None if word.label is None else str(word.label)
                entry = {"label": text, **times, "probability": word.probability}
                found[word.unknown].append(entry | ({"reason": word.reason} if word.reason else {}))
            elif options["show_unknown"] or not word.unknown:
                label = printable(str(word.label))
                if word.reason:
                    label = word.reason + f" (nearest: {label})" * (word.label is not None)
                if not echo(f"{word.start:8.2f} {word.end:8.2f}  {label}"):
                    return
    listener.report()  # Ctrl-C ends the sound before the listener has done so
    if not as_json:
        status(f"Words in {listener.seconds:.1f} s: {counts[False]}. Passed over: {counts[True]}.")
        return
    print_json(
        {
            "words": found[False],
            "passed_over": found[True],
            "passed_over_seconds": round(sum(listener.passed_over.values()), 3),
            "duration": listener.seconds,
            "board": choices.board_used(model, setup),
            "seconds": time.perf_counter() - started,
        }
    )


def _open(
    file: str | None, device: str | None, rate: int | None, opened: ExitStack
) -> tuple[Blocks, str, bool]:
    """The blocks of sound, what to call them, and whether they come as they are made."""
    from luxloop.host.audio.reading.live import microphone_blocks, pipe_blocks
    from luxloop.host.audio.reading.recording import is_recording, recording_blocks

    if device is not None and file is not None:
        raise InputError("give a FILE or --microphone, not both")
    if device is not None or (file is None and sys.stdin.isatty()):
        if rate is not None:
            raise InputError("--rate has no effect with a microphone")
        status("Listening to the microphone. Ctrl-C ends it.")
        return microphone_blocks(device), "the microphone", True
    if file is None or file == "-":
        return pipe_blocks(sys.stdin.fileno(), "standard input", rate), "standard input", True
    path = Path(file)
    if rate is None and path.suffix.casefold() in (".raw", ".pcm") and not is_recording(path):
        raise InputError(f"{file}: has no header, so give its --rate")
    if rate is None and (path.is_file() or not path.exists()):
        return recording_blocks(path), file, False
    descriptor = opened.enter_context(path.open("rb", buffering=0)).fileno()
    return pipe_blocks(descriptor, file, rate), file, not path.is_file()
