"""Default settings, apart from the estimators so that the command line can show them quickly."""

LAYERS = 6
NODES = 50
# From a grid, by cross-validated loss on the training parts of `vowels` and `digits`.
ALPHA = 0.3
BETA = 0.25
BIAS = 0.4
SAMPLES_PER_NODE = 8
READOUTS = ("pooled", "mean", "vote")
METHODS = ("bayes", "random", "cma", "gradient")
