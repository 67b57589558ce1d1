"""A delay that is a whole number of frames long lets each node depend only on its own past."""

from luxloop.physics.bench import Bench
from luxloop.spec.errors import LuxloopWarning

# In slots. Nearer than the first, a node's own past is most of its echo.
_BAD, _CLEAR = 0.5, 1.5
# Almost any delay is near a multiple of so few nodes, and there is no better count to offer.
_FEWEST = 8
_MAX_LISTED = 600


class ResonanceWarning(LuxloopWarning):
    """The fibre's delay is near a multiple of the nodes in a layer."""


def bad_node_counts(bench: Bench, samples_per_node: int) -> list[int]:
    slots = bench.delay_samples / samples_per_node
    return [nodes for nodes in range(_FEWEST, _MAX_LISTED + 1) if _distance(slots, nodes) < _BAD]


def advice(bench: Bench, samples_per_node: int, nodes: int) -> str | None:
    """What to tell a user who chose ``nodes``; None if that is a good count."""
    slots = bench.delay_samples / samples_per_node
    if nodes < _FEWEST or not bench.plant.knows_delay(bench) or _distance(slots, nodes) >= _BAD:
        return None
    others = sorted(range(nodes // 2, nodes + 9), key=lambda count: (abs(count - nodes), count))
    better = next((count for count in others if _distance(slots, count) >= _CLEAR), nodes - 1)
    return (
        f"the delay of {slots:.2f} slots is nearly a multiple of {nodes} nodes, so each node is "
        f"fed little but its own past: {better} nodes would do better"
    )


def _distance(slots: float, nodes: int) -> float:
    return abs(slots - nodes * max(round(slots / nodes), 1))
