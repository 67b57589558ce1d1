"""What loggers and plotting programs add to a table."""

import numpy as np
import pytest

from luxloop.host.data.series import load_series
from luxloop.spec.errors import InputError

PUMP, POWER = np.random.default_rng(0).random((2, 200)).round(6)


def load(tmp_path, header, firsts, footer="", **options):
    rows = [f"{first},{u},{y}\n" for first, u, y in zip(firsts, PUMP, POWER, strict=True)]
    (tmp_path / "log.csv").write_text("".join([header, "\n", *rows, footer]))
    return load_series(tmp_path / "log.csv", target="power", **options)[0]


@pytest.mark.parametrize(
    ("header", "firsts"),
    [
        ("time,pump,power", 1_709_251_200 * 10**9 + 100 * np.arange(200)),
        ("Time,pump,power\ns,V,mW\nsince the start,laser 1,photodiode", range(200)),
    ],
)
def test_nanoseconds_and_a_row_of_comments_change_nothing(tmp_path, header, firsts):
    train = load(tmp_path, header, firsts)
    assert train.channels == ("pump",) and train.x[:, 0].tolist() == PUMP[:160].tolist()


@pytest.mark.parametrize("footer", ["Mean,0.5,0.5\nStd,0.3,0.3\n", "End of measurement\n"])
@pytest.mark.parametrize("time", [None, "none"])
def test_a_footer_is_named(tmp_path, footer, time):
    with pytest.raises(InputError, match=r"line 202: .* looks like a footer"):
        load(tmp_path, "time,pump,power", range(200), footer, time=time)


def test_a_measurement_called_step_does_not_order_the_rows(tmp_path):
    with pytest.raises(InputError, match=r"'step' does not rise.*--inputs"):
        load(tmp_path, "step,pump,power", PUMP / 2)
    assert load(tmp_path, "step,pump,power", PUMP / 2, inputs=["step"]).channels == ("step",)
