"""The one error that every interface shows to the user as it stands."""


class InputError(ValueError):
    """Input that cannot be used. The message gives the cause and the remedy."""
