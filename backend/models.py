"""`python -m backend.models`: list models and show their cards."""

import json
import textwrap
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from backend.console import EventsOption, reporting, run

if TYPE_CHECKING:
    from backend.modelfile.load import Model


def _describe(model: "Model") -> str:
    card = model.card
    figures = (f"{name} {value:.3g}" for name, value in card.validation.items() if isinstance(value, float))
    rows = {
        "About": card.description,
        "Classes": ", ".join(card.classes),
        "Geometry": card.geometry,
        "Resolution": f"{card.resolution_m:g} m a pixel"
        if card.resolution_m
        else f"none; zoom {card.zoom:g}",
        "Input": f"{card.tile_px[0]} x {card.tile_px[1]} px; {', '.join(card.bands)}",
        "Threshold": f"{card.threshold:.3g}",
        "Network": card.architecture.get("name")
        if card.architecture
        else f"foreign, {model.layout.value} layout",
        "Validation": ", ".join(figures),
        "Fails on": card.known_failures,
        "Credit": card.credit,
        "Licence": card.licence,
    }
    lines = [
        textwrap.fill(str(text), 100, initial_indent=f"  {label:<12}", subsequent_indent=" " * 14)
        for label, text in rows.items()
        if text
    ]
    return "\n".join([f"{card.name} ({'bundled' if model.is_bundled else model.path})", *lines])


def command(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME_OR_FILE...]", help="Default: the bundled.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the cards as one JSON list.")] = False,
    events: EventsOption = False,
) -> None:
    """List models and show their cards."""
    with reporting(events) as reporter:
        from backend.modelfile.load import bundled_models, load_model

        models = [load_model(name) for name in names or bundled_models()]
        cards = [
            {**model.card.model_dump(mode="json"), "path": str(model.path), "bundled": model.is_bundled}
            for model in models
        ]
        reporter.data("result", models=cards)
        if not events:
            print(json.dumps(cards, indent=2) if as_json else "\n\n".join(map(_describe, models)))


if __name__ == "__main__":
    run(command)
