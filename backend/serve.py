"""`python -m backend.serve`: the long-lived process behind the plugin's panels."""

import os

from backend.console import run


def command() -> None:
    """Answer the plugin's requests, as JSON lines on standard input and output, until the input closes."""
    # The learner's matrices are small, and OpenBLAS's idle threads spin, which takes the cores from QGIS.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from backend.interactive.server import serve

    serve()


if __name__ == "__main__":
    run(command)
