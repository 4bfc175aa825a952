"""The one error that users are meant to see."""


class NewssumError(Exception):
    """A failure whose message names the cause and the remedy, in one line."""


def cause_of(error: object) -> str:
    """Another library's error, fit to stand in that line."""
    return " ".join(str(error).split())
