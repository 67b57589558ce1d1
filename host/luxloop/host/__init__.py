"""Train and run physical reservoir computers, on a model or on their gateware.

Start from `ReservoirClassifier`, `ReservoirRegressor` or `ReservoirTransformer`, and `open_board`.
Names are imported on first use, so that the command line starts without NumPy or scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
