"""The names that stand in for a path: the ready-made models, their mean brains, and AAL once it is kept."""

import os
from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.options import BUILTIN, FDG_MODEL, FDG_TEMPLATE, KEPT_AAL, T1_MODEL, T1_TEMPLATE

FOLDER = Path(__file__).parents[1] / "builtin"
SHIPPED = {
    T1_MODEL: "t1-age.bpkde",
    FDG_MODEL: "fdg-ad-pattern.bphmax",
    T1_TEMPLATE: "t1.nii.gz",
    FDG_TEMPLATE: "fdg.nii.gz",
}
_MAKERS_ARCHIVE = "https://www.gin.cnrs.fr/AAL_files/aal_for_SPM12.tar.gz"


def builtin_name(path: object) -> str | None:
    """The name in its usual spelling, if it is meant as one. Whether there is such a thing is not checked."""
    name = str(path).strip().lower()
    return name if isinstance(path, str | Path) and name.startswith(BUILTIN) else None


def aal_file() -> Path:
    """Not in the cache, which may be emptied at any time."""
    import platformdirs  # Slicer starts without it.

    folder = os.environ.get("BRAINPATTERNS_DATA") or platformdirs.user_data_dir("BrainPatterns", False)
    return Path(folder) / "AAL.nii.gz"


def aal_address() -> str:
    return os.environ.get("BRAINPATTERNS_AAL_ADDRESS") or _MAKERS_ARCHIVE


def aal_question() -> str:
    return (
        f"Download the AAL atlas from {aal_address()} and keep it in {aal_file().parent}? It is by "
        "Tzourio-Mazoyer et al. (2002), under the GNU General Public License, and no part of BrainPatterns."
    )


def aal_kept() -> str:
    return f"AAL is kept in {aal_file()}. The ready-made models now name its regions, and it is {KEPT_AAL}."


def located(path: str | Path) -> Path:
    """The file that a name stands for. Any other path is itself."""
    if (name := builtin_name(path)) is None:
        return Path(path)
    if name in SHIPPED:
        return FOLDER / SHIPPED[name]
    if name != KEPT_AAL:
        raise InputError(f"There is no {path}. Choose one of {', '.join(SHIPPED)} and {KEPT_AAL}.")
    if not aal_file().is_file():
        raise InputError("AAL is not included. Press “Get AAL” in a panel, or run: brainpatterns get-aal")
    return aal_file()
