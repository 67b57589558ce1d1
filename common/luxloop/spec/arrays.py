"""Array types that appear in signatures throughout luxloop."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.int16]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Labels = NDArray[Any]
