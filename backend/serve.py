"""`python -m backend.serve`: the long-lived process behind the plugin's panels."""

from backend.console import run


def command() -> None:
    """Answer the plugin's requests, as JSON lines on standard input and output, until the input closes."""
    from backend.interactive.server import serve

    serve()


if __name__ == "__main__":
    run(command)
