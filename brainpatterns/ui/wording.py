"""The engine's sentences as the panels show them."""

import re
from typing import Any

from slicer.i18n import tr as _

_OPTION = re.compile(r"\(--([a-z-]+)[^)]*\)")


def for_panel(text: str) -> str:
    """Name the panel's controls where a message names the command line's options."""
    controls = {
        "adjust": _("Adjust for"),
        "atlas": _("Atlas"),
        "average-frames": _("Average the frames of 4D files"),
        "classes": _("Take numbers as classes"),
        "control": _("Baseline class"),
        "folder": _("Folder"),
        "id-column": _("ID column"),
        "match": _("Match on"),
        "method": _("Use the method as published"),
        "reference": _("Reference"),
        "threshold": _("Split at"),
        "where": _("Only where"),
        "workers": _("Cores"),
    }
    return _OPTION.sub(lambda found: f"(“{controls[found[1]]}”)" if found[1] in controls else found[0], text)


def set_text(label: Any, *lines: str) -> None:
    """Fill a label, or hide it. The forms make it plain text, so no ID or class name becomes markup."""
    label.text = for_panel("\n".join(filter(None, lines)))
    label.visible = bool(label.text)
