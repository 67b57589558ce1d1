"""From recordings to cochleagrams: reading, noise, and Lyon's cochlear model."""
