"""What makes one search the same as another, so that it may resume from its folder."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from luxloop.boards.opening import board_name
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import (
    check_sequences,
    decisions,
    fingerprint,
    label_array,
)
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.search.methods import Method
from luxloop.host.search.run_folder import Record
from luxloop.host.search.splits import Splits


def describe(
    name: str,
    method: Method,
    starts: list[ReservoirClassifier],
    splits: Splits,
    folds: int | str | None,
) -> Record:
    """Everything that decides the result, as JSON would give it back."""
    start = starts[0]
    experiment: Any = start.check(splits.tuning.x[:1])
    reservoir = {"layers": experiment.layers, "nodes": experiment.nodes} | vars(experiment)
    bench = start.known_bench
    masks = [*reservoir.pop("masks"), *reservoir.pop("recurrent", ())]
    tested = [splits.train] if splits.test is None else [splits.train, splits.test]
    description = {
        "method": name,
        "seeds": [each.seed for each in starts],
        "kind": start.reservoir.kind,  # type: ignore[union-attr]
        "reservoir": reservoir,
        "over": method.over,
        "budget": method.budget,
        "batch": method.batch,
        "readout": start.readout,
        "ridge": start.ridge,
        "board": board_name(start.board_in_use),
        "bench": bench and asdict(bench),
        "true_bench": start.calibration and start.bench and asdict(start.bench),
        "folds": folds,
        "search_data_sha256": data_hash(splits.tuning),
        "test_data_sha256": data_hash(*tested),
        "masks_sha256": fingerprint(masks),
    }
    return json.loads(json.dumps(description, default=lambda number: number.item()))  # type: ignore[no-any-return]


def data_hash(*parts: Dataset) -> str:
    digest = hashlib.sha256()
    for part in parts:
        columns = [
            np.asarray(c).tolist()
            for c in (decisions(label_array(part.y)), part.speakers, part.folds)
        ]
        digest.update((fingerprint(check_sequences(part.x)) + repr(columns)).encode())
    return digest.hexdigest()
