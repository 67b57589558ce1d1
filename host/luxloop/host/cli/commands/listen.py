"""`luxloop listen`."""

import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from luxloop.host.audio.reading.live import microphone_blocks, pipe_blocks
from luxloop.host.audio.reading.recording import is_recording, recording_blocks
from luxloop.host.cli.models import board_name, load_model
from luxloop.host.cli.options import Options
from luxloop.host.cli.output import echo, escape_controls, invocation, note, report, status
from luxloop.host.learning.realtime.listening import Blocks, Listener
from luxloop.spec.errors import InputError


def run(options: Options) -> None:
    """Print each word as it is recognised, or with --json all of them at the end."""
    model, setup = load_model(options)
    listener = Listener(model, setup, options["pause"])
    if listener.model.confidence is None:
        path = options["model_path"]
        note(f"{path} cannot tell unknown sounds, so none is passed over: train it again.")
    # Both are keyed by whether a word is unknown.
    entries: dict[bool, list[dict[str, object]]] = {False: [], True: []}
    counts = {False: 0, True: 0}
    with ExitStack() as stack:
        blocks, name, is_live = _open_audio(options, stack)
        if is_live:  # Ctrl-C is the normal end of live audio
            stack.enter_context(suppress(KeyboardInterrupt))
        for word in listener.words(blocks, name):
            counts[word.unknown] += 1
            if invocation().as_json:
                times = {key: round(getattr(word, key), 3) for key in ("start", "end", "found")}
                text = None if word.label is None else str(word.label)
                entry = {"label": text, **times, "probability": word.probability}
                reason = {"reason": word.reason} if word.reason else {}
                entries[word.unknown].append(entry | reason)
            elif options["show_unknown"] or not word.unknown:
                label = escape_controls(str(word.label))
                if word.reason:
                    label = word.reason + f" (nearest: {label})" * (word.label is not None)
                if not echo(f"{word.start:8.2f} {word.end:8.2f}  {label}"):
                    return
    listener.report()  # after Ctrl-C, the listener has not yet done so itself
    summary = {
        "words": entries[False],
        "passed_over": entries[True],
        "passed_over_seconds": round(sum(listener.passed_over.values()), 3),
        "duration": listener.seconds,
        "board": board_name(model, setup),
    }
    totals = f"Words in {listener.seconds:.1f} s: {counts[False]}. Passed over: {counts[True]}."
    report(summary, lines=[], remarks=[totals])


def _open_audio(options: Options, stack: ExitStack) -> tuple[Blocks, str, bool]:
    """Open the audio source. Return its blocks, its name for messages, and whether it is live."""
    file, device, rate = options["file"], options["microphone"], options["rate"]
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
    descriptor = stack.enter_context(path.open("rb", buffering=0)).fileno()
    return pipe_blocks(descriptor, file, rate), file, not path.is_file()
