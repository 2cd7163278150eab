"""The engine's sentences as the panels show them."""

from typing import Any

from brainpatterns.options import for_panel


def set_text(label: Any, *lines: str) -> None:
    """Fill a label, or hide it. The forms make it plain text, so no ID or class name becomes markup."""
    label.text = for_panel("\n".join(filter(None, lines)))
    label.visible = bool(label.text)
