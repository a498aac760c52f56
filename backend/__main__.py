"""The `rs-detector` program, which holds every command."""

from backend import compare, count, detect, evaluate, export, models, outline, serve, train
from backend.console import run_commands


def main() -> None:
    """Run the command that the first argument names."""
    modules = (detect, outline, train, evaluate, count, compare, export, models, serve)
    run_commands({module.__name__.removeprefix("backend."): module.command for module in modules})


if __name__ == "__main__":
    main()
