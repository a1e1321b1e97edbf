from ...._errors import Error


class UnsafeError(Error):
    """Says which part of a file PyTorch would run as code."""


class MissingLibraryError(Error):
    """Names a package whose operators a file calls."""


def show(text: object) -> str:
    """A file's text, as a short literal."""
    return repr(text)[:120]
