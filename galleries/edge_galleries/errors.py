"""The one error type for a mistake that the user can mend."""


class InputError(Exception):
    """A file, folder or option is wrong. The message is a whole sentence that names the cause."""
