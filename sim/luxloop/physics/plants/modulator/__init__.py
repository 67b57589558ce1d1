"""The optoelectronic loop: a Mach-Zehnder modulator, a fibre and two detectors."""
