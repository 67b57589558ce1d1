"""Lets a run folder of luxloop 0.2.0 go on, although recordings now have other defaults."""

from dataclasses import replace
from typing import Any

from luxloop.host.evaluation.classification import Classification
from luxloop.host.evaluation.task import Task
from luxloop.host.learning.recordings import front_end_of, heard_through
from luxloop.host.search.run_folder import Record


def as_begun(begun: Record, model: Any, task: Task, tuning: Any) -> tuple[Any, Task, Any]:
    """If ``begun`` describes such a search: no denoising, no copies, and no spectral design."""
    front_end = front_end_of(task.train.x[0])
    if not begun or "copies" in begun or front_end is None:
        return model, task, tuning
    if front_end.denoise:
        front_end = type(front_end)(bandwidth=front_end.bandwidth)
    train, test, tuning = (
        part and replace(part, x=heard_through(front_end, part.x))
        for part in (task.train, task.test, tuning)
    )
    plain = Classification(train, test, task.folds, new_speakers=False)
    return model.pinned().set_params(copies=0), plain, tuning
