from contextlib import ExitStack, closing
from functools import partial

import pytest

from far_end import open_through
from luxloop.boards import opening

XDMA, SERIAL = (pytest.param(kind, marks=pytest.mark.slow) for kind in ("xdma", "serial"))


def _opener(way):
    direct = {"twin": opening.open_twin, "rtl": opening.open_rtl}
    open_one = direct.get(way, partial(open_through, way))
    with ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(closing(open_one(*given, **options)))


@pytest.fixture(params=["rtl", XDMA, SERIAL])
def open_rtl(request):
    """Opens the Verilog: directly, and through each real transport."""
    yield from _opener(request.param)


@pytest.fixture(params=["twin", XDMA, SERIAL])
def open_driver(request):
    """Opens the twin, and the Verilog through each real transport."""
    yield from _opener(request.param)


@pytest.fixture(params=["twin", "rtl", "xdma", SERIAL])
def open_any(request):
    yield from _opener(request.param)
