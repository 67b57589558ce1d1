"""`luxloop train --online`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from luxloop.host import defaults
from luxloop.host.cli import choices
from luxloop.host.cli.hardware import Options
from luxloop.host.cli.options import _group
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.evaluation.result import Evaluation
    from luxloop.host.evaluation.task import AnyTask, Summary

online_options = _group(
    click.option(
        "--online",
        is_flag=True,
        help="Go on learning through a series' test part, on the FPGA if there is one.",
    ),
    click.option(
        "--learning-rate",
        type=click.FloatRange(0, 2, min_open=True, max_open=True),
        default=defaults.LEARNING_RATE,
        help="With --online: the share of a step's error that its update removes.",
    ),
    click.option(
        "--decisions",
        is_flag=True,
        help="With --online: learn from the nearest symbol, and not from the target.",
    ),
)


def with_learning(task: AnyTask, options: Options) -> AnyTask:
    """``task``, or with --online the one whose readout goes on learning."""
    from luxloop.host.evaluation.online import OnlineRegression
    from luxloop.host.evaluation.regression import Regression

    if not options["online"]:
        if unused := choices.given("learning_rate", "decisions"):
            raise InputError(f"{unused[0]} has no effect without --online")
        return task
    if not isinstance(task, Regression):
        raise InputError("--online is for a series: a built-in one, or --target or --horizon")
    rate, decides = options["learning_rate"], options["decisions"]
    return OnlineRegression(task.train, task.test, task.washout, rate, decides)


def stages(task: AnyTask, result: Evaluation, summary: Summary) -> dict[str, Sequence[float]]:
    """The model's rows of the table. Those of online training join the summary's controls."""
    from luxloop.host.evaluation.online import OnlineRegression

    if not isinstance(task, OnlineRegression):
        return {"": result.errors}
    controls = task.controls(result.fitted)  # type: ignore[arg-type]
    summary["controls"] |= controls
    return {
        ", online": result.errors,
        ", online in floating point": [controls["floating_point"]],
        ", frozen": [controls["frozen"]],
    }
