"""Trains a readout on states that were recorded elsewhere. The twin stands in for your bench."""

from luxloop.host import (
    NoReservoir,
    ReservoirClassifier,
    evaluate,
    export_states,
    load_dataset,
    open_board,
)

train, _ = load_dataset("vowels")
bench = ReservoirClassifier(board=open_board("twin")).fit(train.x, train.y)
export_states("states.mat", bench.states(train.x), labels=train.y, names=train.names)

recorded, _ = load_dataset("states.mat")
result = evaluate(ReservoirClassifier(NoReservoir()), recorded, folds=5)
print(f"{result.protocol}: error {result.error:.1%}")
