"""Lyon's cochlear model, its output and its cache."""
