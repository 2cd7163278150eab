"""The failures that users are meant to see."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names it, the cause and the remedy."""


class MisfitError(InputError):
    """A scan does not fit the model's reference, so any answer about it would be wrong."""


class Cancelled(Exception):
    """Raised from a progress callback to stop the work."""
