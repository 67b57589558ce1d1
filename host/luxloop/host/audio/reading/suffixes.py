"""The suffixes of audio files, kept apart so that checking one imports no audio library."""

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".nist", ".wv1", ".wv2"}
    | {".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".w64", ".rf64"}
    | {".m4a", ".mp4", ".aac", ".wma", ".webm", ".weba", ".amr", ".3gp", ".shn", ".wv"}
)
