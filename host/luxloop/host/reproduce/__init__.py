"""The experiments of the two papers, run end to end. See `docs/papers.md`."""
