"""The `rs-detector` program, which holds every command."""

from backend import detect, evaluate, export, models, train
from backend.console import make_app


def main() -> None:
    app = make_app()
    for module in (detect, train, evaluate, export, models):
        app.command(module.__name__.removeprefix("backend."))(module.command)
    app()


if __name__ == "__main__":
    main()
