"""The ways in which a job ends early. Anything else that escapes is a bug."""


class PluginError(Exception):
    """A job cannot be done as asked. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The user cancelled the job."""
