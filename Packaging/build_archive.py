"""Build the archive for the Extensions Manager's "Install from file", and the catalogue entry.

It needs only Python. The settings and the patterns of shipped files are those of CMakeLists.txt.
"""

import argparse
import re
import runpy
import zipfile
from pathlib import Path
from string import Template

ROOT = Path(__file__).resolve().parents[1]
NAME = "BrainPatterns"
SLICER_VERSIONS = ("5.10", "5.12")


def read_settings() -> dict[str, str]:
    text = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    return dict(re.findall(r'^set\((\w+) "(.*)"\)$', text, re.MULTILINE))


def shipped_files(settings: dict[str, str]) -> dict[str, Path]:
    """Each file, by its path in qt-scripted-modules."""
    patterns = f"{settings['SCRIPT_PATTERNS']};{settings['RESOURCE_PATTERNS']}".split(";")
    bases = {ROOT / settings["ENGINE"]: ROOT} | {
        ROOT / name: ROOT / name for name in settings["MODULES"].split(";")
    }
    return {
        file.relative_to(base).as_posix(): file
        for folder, base in bases.items()
        for pattern in patterns
        for file in sorted(folder.rglob(pattern))
    }


def description(settings: dict[str, str], version: str) -> str:
    """The text of the .s4ext file."""
    fields = {"scm": "git", "scmurl": settings["EXTENSION_HOMEPAGE"], "scmrevision": version, "enabled": "1"}
    fields |= {
        name.removeprefix("EXTENSION_").lower(): value
        for name, value in settings.items()
        # With no public address, the pictures' addresses are mere paths.
        if name.startswith("EXTENSION_") and not value.startswith("/")
    }
    return "".join(f"{name} {value}\n" for name, value in fields.items())


def build(out: Path, macos_revisions: list[int]) -> Path:
    settings = read_settings()
    version = runpy.run_path(str(ROOT / settings["ENGINE"] / "__init__.py"))["__version__"]
    top = f"{NAME}-{version}"
    homes = [top, *(f"{top}/Slicer.app/Contents/Extensions-{number}/{NAME}" for number in macos_revisions)]
    out.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(out / f"{top}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir(top)
        for home in homes:
            for slicer in SLICER_VERSIONS:
                archive.writestr(f"{home}/share/Slicer-{slicer}/{NAME}.s4ext", description(settings, version))
                archive.write(ROOT / "LICENSE.txt", f"{home}/share/Slicer-{slicer}/LICENSE.txt")
                for name, file in shipped_files(settings).items():
                    archive.write(file, f"{home}/lib/Slicer-{slicer}/qt-scripted-modules/{name}")
    entry = Template((ROOT / "Resources" / f"{NAME}.json.in").read_text(encoding="utf-8"))
    # The catalogue refuses Windows line endings.
    (out / f"{NAME}.json").write_text(entry.safe_substitute(settings), encoding="utf-8", newline="\n")
    return out / f"{top}.zip"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist")
    parser.add_argument(
        "--macos-revision",
        type=int,
        nargs="+",
        default=[],
        metavar="N",
        help="also serve these revisions of Slicer on macOS, as slicer.app.revision gives them",
    )
    options = parser.parse_args()
    print(build(options.out, options.macos_revision))
