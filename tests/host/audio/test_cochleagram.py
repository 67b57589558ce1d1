import copy

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from luxloop.host.audio.cochlea.cochleagram import Cochleagram

FRONT_END = {"stands in for": "a front end"}


def test_slices_and_copies_keep_the_front_end():
    heard = Cochleagram(np.ones((5, 3)), FRONT_END)
    for other in (heard[1:], heard[[0, 2]], heard.copy(), copy.deepcopy(heard), heard.astype("f4")):
        assert other.front_end == FRONT_END


def test_the_front_end_goes_to_a_worker_and_back():
    # Large enough that joblib would map a plain array into memory.
    heard = Cochleagram(np.ones((4000, 86)), FRONT_END)
    (returned,) = Parallel(n_jobs=2)([delayed(copy.copy)(heard)])
    assert returned.front_end == FRONT_END
    np.testing.assert_array_equal(returned, heard)


def test_arithmetic_gives_plain_arrays():
    heard = Cochleagram(np.ones((5, 3)), FRONT_END)
    for result in (2 * heard, np.log(heard), heard.mean(axis=0), heard @ np.ones((3, 2))):
        assert type(result) is np.ndarray
    assert type(heard.max()) is np.float64
