"""A differentiable model of the loop, and back-propagation through it."""
