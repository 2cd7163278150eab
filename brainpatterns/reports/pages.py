"""What the pages share: their templates, and pictures embedded in them."""

import base64
from typing import Any

import jinja2


def rendered(template: str, **content: Any) -> bytes:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters |= {"shown": _shown, "embedded": _embedded}
    return environment.get_template(f"{template}.html.jinja").render(**content).encode(errors="replace")


def _embedded(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "svg+xml"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < abs(cell) < 0.001 else f"{cell:.3f}"
    return "" if cell is None else str(cell)
