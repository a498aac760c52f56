"""`python -m backend.models`: list models and show their cards."""

import json
import textwrap
from typing import Annotated, Any

from typer import Argument, Option

from backend.console import EventsOption, reporting, run


def _describe(card: dict[str, Any]) -> str:
    metres = card["resolution_m"]
    rows = {
        "About": card["description"],
        "Classes": textwrap.shorten(", ".join(card["classes"]), 2000, placeholder=" ..."),
        "Geometry": card["geometry"],
        "Resolution": f"{metres:g} m a pixel" if metres else f"none; zoom {card['zoom']:g}",
        "Input": f"{card['tile_px'][0]} x {card['tile_px'][1]} px; {', '.join(card['bands'])}",
        "Threshold": f"{card['threshold']:.3g}",
        "Network": (card["architecture"] or {}).get("name"),
        "Accuracy": (card["accuracy"] or {}).get("text"),
        "Fails on": card["known_failures"],
        "Credit": card["credit"],
        "Licence": card["licence"],
    }
    lines = [
        textwrap.fill(str(text), 100, initial_indent=f"  {label:<12}", subsequent_indent=" " * 14)
        for label, text in rows.items()
        if text
    ]
    return "\n".join([f"{card['name']} ({'bundled' if card['bundled'] else card['path']})", *lines])


def command(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME_OR_FILE...]", help="Default: all that have a name.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the cards as one JSON list.")] = False,
    events: EventsOption = False,
) -> None:
    """List models and show their cards."""
    with reporting(events) as reporter:
        from backend.modelfile.catalogue import card_json, list_cards

        cards = [card_json(name) for name in names] if names else list_cards(reporter)
        reporter.data("result", models=cards)
        if not events:
            print(json.dumps(cards, indent=2) if as_json else "\n\n".join(map(_describe, cards)))


if __name__ == "__main__":
    run(command)
