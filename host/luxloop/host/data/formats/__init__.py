"""Readers for users' files that are not audio. `docs/file-formats.md` describes the formats."""
