"""From recordings to cochleagrams: reading, noise, and Lyon's model of the ear."""
