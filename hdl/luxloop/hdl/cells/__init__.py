"""The cellular reservoir: the controller of the frame port, and a digital array behind it."""
