"""Fills a template and writes it as one HTML file that loads nothing."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from backend.files import replacing


def write_page(path: Path, template: Path, **values: Any) -> None:
    """Write `template`, filled with `values`, to `path`.

    The template may extend `base.html`, which needs a `title`. All text is escaped, and the filter `base64`
    embeds bytes.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template(template.name).render(values)
    with replacing(path) as staged:
        staged.write_text(page, encoding="utf-8", errors="replace")
