import click
import numpy as np
import pytest
from click.testing import CliRunner

from luxloop.host.cli import data_options as flags
from luxloop.host.data.load import load_dataset
from luxloop.host.data.series import load_series

pytestmark = pytest.mark.filterwarnings("ignore::luxloop.spec.errors.DataWarning")


def test_the_flags_reach_the_loaders_and_the_recipe(write):
    @click.command()
    @flags.data_options
    @flags.series_options
    def command(**options):
        return options

    given = ["--decimal", "comma", "--inputs", "u,v", "--target", "y", "--time", "none"]
    options = CliRunner().invoke(command, given, standalone_mode=False).return_value
    rows = [f"1;a;1.{200 + n % 7};{n % 5};{n % 3};{n % 4}" for n in range(30)]
    path = write("a.csv", "\n".join(["sequence;label;u;v;w;y", *rows]))
    train, _ = load_series(path, **flags.series_arguments(options))
    data, _ = load_dataset(path, **flags.dataset_arguments(options))
    np.testing.assert_array_equal([train.x[1], data.x[0][1]], [[1201, 1]] * 2)
    assert (train.recipe["decimal"], train.recipe["time"]) == (",", "none")
