"""What an import could not carry over as it was."""

from collections import defaultdict

NOT_IMPORTED = "Not imported"  # starts the note on a whole conversation or test


class CannotImportError(Exception):
    """One conversation, test or assertion is left out. The rest of the file is still imported."""


class Notes:
    def __init__(self) -> None:
        self.places: dict[str, dict[str, None]] = defaultdict(dict)  # by message, in order and without repeats

    def add(self, place: str, message: str) -> None:
        self.places[message][place] = None
