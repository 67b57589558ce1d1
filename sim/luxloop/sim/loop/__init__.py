"""The optoelectronic delay loop: a behavioural model at sample rate, and the ideal equations."""
