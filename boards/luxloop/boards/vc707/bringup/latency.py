"""Keeps the converters' latency at what a calibration holds.

The DAC's FIFO and the ADC's slips may settle differently at each set-up. A delay line after the ADC
makes up the difference, so that calibrations and models outlive a power cycle.
"""

import warnings

from luxloop.boards.vc707.bringup.commands import Queue
from luxloop.boards.vc707.bringup.setup import PADDING
from luxloop.driver.link import Link
from luxloop.driver.monitoring.latency import measure_latency
from luxloop.physics.bench import Bench
from luxloop.spec.errors import LuxloopWarning, NoLightError


def match_latency(link: Link, calibrated: Bench | None) -> None:
    """Pad the latency to the calibration's; with none, leave room to pad it either way later.

    On a dark bench nothing changes, and the driver's first probe says what is wrong.
    """
    queue, padding = Queue(link), PADDING
    if calibrated is not None:
        try:
            arrival = measure_latency(link, calibrated).arrival
        except NoLightError:
            return
        excess = round(arrival - calibrated.latency - calibrated.plant.arrival(calibrated))
        padding = queue.state["padding"] - excess
        if not 0 <= padding < 2 * PADDING:
            message = (
                f"the converters' latency is {excess:+} samples from its calibration, more than "
                "can be made up: a cable has changed, so calibrate again"
            )
            warnings.warn(message, LuxloopWarning, stacklevel=2)
            return
    queue.run([queue.control(padding=padding)])
