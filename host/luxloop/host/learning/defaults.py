"""Default settings, apart from the estimators so that the command line can show them quickly."""

LAYERS = 6
NODES = 50
# From a grid, by cross-validated loss on the training parts of `vowels` and `digits`.
ALPHA = 0.3
BETA = 0.25
BIAS = 0.4
SAMPLES_PER_NODE = 8

WINDOW_SIDE = 8
INPUT_WEIGHT = 0.1
# Diagonal, lateral and self.
TEMPLATE = (0.0, 0.25, 0.0)
ARRAYS = ("chip", "fabric")
SPECTRAL_RADIUS = 0.9

READOUTS = ("pooled", "mean", "vote", "diffusion", "step")
METHODS = ("bayes", "random", "csa", "sweep", "cma", "gradient")
