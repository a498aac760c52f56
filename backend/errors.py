"""The errors that a user can act on. Anything else that escapes a job is a bug."""


class RSDetectorError(Exception):
    """A job cannot be done as asked. The message names the bad value, the cause and the remedy.

    Commands print it with no traceback and exit with status 2.
    """
