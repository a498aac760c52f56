"""How a job tells its caller what is happening."""

from typing import Any


class Reporter:
    """Receives a job's progress and messages. This base class is silent; override what you need.

    A job is cancelled by `KeyboardInterrupt`, which any of these methods may raise.
    """

    def progress(self, stage: str, done: float, total: float) -> None:
        """`done` out of `total` units of `stage`, a short label such as "Detecting", are finished."""

    def info(self, text: str) -> None:
        """Plain text for a person, of one line or several."""

    def warn(self, text: str) -> None:
        """Something that a person should know before trusting the result."""

    def data(self, event: str, **fields: Any) -> None:
        """Values for a program, as JSON types. The events are listed in docs/events.md."""


SILENT = Reporter()
