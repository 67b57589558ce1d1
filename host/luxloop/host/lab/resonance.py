"""Detects resonance: with a delay of whole frames, each node sees only its own past."""

from luxloop.physics.bench import Bench
from luxloop.spec.errors import LuxloopWarning

# Slots from a whole number of frames. Within the first, a node's own past is most of its echo.
_NEAR, _FAR = 0.5, 1.5
# Almost any delay is near a multiple of so few nodes, and there is no better count to offer.
_MIN_NODES = 8
_MAX_LISTED = 600


class ResonanceWarning(LuxloopWarning):
    """The fibre's delay is near a multiple of the nodes in a layer."""


def bad_node_counts(bench: Bench, samples_per_node: int) -> list[int]:
    """Return the layer sizes that resonate with the bench's delay."""
    slots = bench.delay_samples / samples_per_node
    return [n for n in range(_MIN_NODES, _MAX_LISTED + 1) if _distance(slots, n) < _NEAR]


def advice(bench: Bench, samples_per_node: int, nodes: int) -> str | None:
    """Return a warning that suggests a better layer size, or None if ``nodes`` is not resonant."""
    slots = bench.delay_samples / samples_per_node
    if nodes < _MIN_NODES or not bench.plant.knows_delay(bench) or _distance(slots, nodes) >= _NEAR:
        return None
    others = sorted(range(nodes // 2, nodes + 9), key=lambda count: (abs(count - nodes), count))
    better = next((count for count in others if _distance(slots, count) >= _FAR), nodes - 1)
    return (
        f"the delay of {slots:.2f} slots is nearly a multiple of {nodes} nodes, so each node is "
        f"fed little but its own past: {better} nodes would do better"
    )


def _distance(slots: float, nodes: int) -> float:
    """Return the slots between the delay and the nearest whole number of frames."""
    return abs(slots - nodes * max(round(slots / nodes), 1))
