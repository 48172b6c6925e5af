"""The one error type for a mistake that the user can mend."""


class InputError(Exception):
    """A file, folder or option is wrong. The message is a whole sentence that names the cause."""


def one_line(message: object, limit: int) -> str:
    """The start of a library's error message, to be quoted inside one of ours."""
    return " ".join(str(message).split())[:limit]
