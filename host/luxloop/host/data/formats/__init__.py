"""Readers for users' files that are not audio. `docs/file-formats.md` describes the formats."""

from luxloop.host.data.formats.read import read_sequences
from luxloop.host.data.formats.sources import recognises

__all__ = ["read_sequences", "recognises"]
