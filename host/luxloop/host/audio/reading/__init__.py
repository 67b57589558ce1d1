"""Readers of audio files, pipes and microphones."""
