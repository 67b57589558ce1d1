"""The names that recordings go by. Knowing them takes no audio library."""

# Recordings all the same, so they must be refused by name and not passed over as stray files.
UNREADABLE_SUFFIXES = frozenset({".m4a", ".aac", ".wma", ".webm", ".amr", ".3gp", ".shn", ".wv"})
AUDIO_SUFFIXES = (
    UNREADABLE_SUFFIXES
    | {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".nist", ".wv1", ".wv2"}
    | {".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".w64", ".rf64"}
)
