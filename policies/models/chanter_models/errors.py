"""The error that the command line reports without a traceback."""


class BadInput(Exception):
    """A mistake in what the user gave us. The message says what, the evidence and the next step."""
