"""Patterns for the names of metadata columns, which are never channels."""

from luxloop.tables.times import ID

# From the most to the least certain. A column that matches is no channel even if another takes its
# role: a second copy of the label would leak it.
ROLES = {
    "sequence": ["sequence", f"(sequence|seq|series|utterance){ID}", "id"],
    "label": ["label", f"(labels?|class|target){ID}"],
    "speaker": ["speaker", f"(speaker|subject){ID}"],
    "split": ["split"],
    "unused": [r"unnamed \d+( \d+)?|index|fold|path|file ?(name)?"],
}
MANIFEST_ROLES = {
    "path": ["path", "file ?(name|path)?"],
    "label": ["label", "class|category|word|digit"],
    "speaker": ["speaker", "speaker id"],
    "split": ["split", "set|subset"],
}
SEQUENCE, PATH = "|".join(ROLES["sequence"]), "|".join(MANIFEST_ROLES["path"])
KEYWORDS = "|".join(
    pattern for names in (*ROLES.values(), *MANIFEST_ROLES.values()) for pattern in names
)
