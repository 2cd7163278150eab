"""Every option's default, range and help, and what each interface calls it.

Messages name an option as Python does, in backticks. `for_command_line` and `for_panel` rename it.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, cast

from brainpatterns.errors import InputError

OPTIONS: dict[str, "Option"] = {}

# Names that are taken in place of a path
BUILTIN = "builtin:"
T1_MODEL, FDG_MODEL = "builtin:t1-age", "builtin:fdg-ad-pattern"
T1_TEMPLATE, FDG_TEMPLATE, KEPT_AAL = "builtin:t1", "builtin:fdg", "builtin:aal"


@dataclass(frozen=True)
class Option:
    """
    Attributes
    ----------
    name, flag, title
        What Python, the command line and the panels call it.
    kind
        Of its value: `bool`, `int`, `float`, `str`, or `list` for several words.
    metavar
        What stands for its value in the command line's help.
    """

    name: str
    flag: str
    title: str
    help: str
    kind: type = str
    default: Any = None
    metavar: str | None = None
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        OPTIONS[self.name] = self

    def __str__(self) -> str:
        return f"`{self.name}`"

    @property
    def help_with_range(self) -> str:
        limits = (
            f" From {self.limits[0]:,} to {self.limits[1]:,}." if self.limits and self.kind is int else ""
        )
        return (
            self.help
            + limits
            + (f" Default: {self.default}." if self.default and self.kind is not bool else "")
        )

    def check(self, value: Any) -> None:
        if value is None and self.default is None:
            return
        if self.choices and value not in self.choices:
            raise InputError(f'{self} cannot be "{value}". Choose {" or ".join(self.choices)}.')
        if self.limits:
            (low, high), whole = self.limits, self.kind is int
            if not (isinstance(value, Integral if whole else Real) and low <= cast(float, value) <= high):
                number = "whole number" if whole else "number"
                raise InputError(f"{self} is {value}, but must be a {number} from {low:,} to {high:,}.")
        if self.kind is float and not isinstance(value, Real):
            raise InputError(f"{self} is {value!r}, but must be a number.")
        if self.kind is list and not isinstance(value, Iterable | None):
            raise InputError(f"{self} is {value!r}, but must be a list.")


def check_fields(settings: Any) -> None:
    """Check each field of a frozen dataclass that is an option. One word stands for a list of one."""
    for name, value in list(vars(settings).items()):
        if option := OPTIONS.get(name):
            option.check(value)
            if option.kind is list and isinstance(value, str):
                object.__setattr__(settings, name, [value])


def for_command_line(text: str) -> str:
    return _renamed(text, lambda option: option.flag)


def for_panel(text: str) -> str:
    return _renamed(text, lambda option: f"“{option.title}”")


def _renamed(text: str, name_of: Callable[[Option], str]) -> str:
    return re.sub(r"`(\w+)`", lambda m: name_of(OPTIONS[m[1]]) if m[1] in OPTIONS else m[0], text)


def _switch(name: str, flag: str, title: str, help_: str, default: bool = False) -> Option:
    return Option(name, flag, title, help_, bool, default)


def _words(name: str, flag: str, title: str, help_: str, metavar: str) -> Option:
    return Option(name, flag, title, help_, list, (), metavar)


def _whole(name: str, flag: str, title: str, help_: str, default: int | None, *limits: int) -> Option:
    return Option(name, flag, title, help_, int, default, "N", (limits[0], limits[1]))


# Reading a table
FOLDER = Option("folder", "--folder", "Folder", "Where a table's scans are, if not beside it.", metavar="DIR")
ID_COLUMN = Option(
    "id_column", "--id-column", "ID column", "The column of IDs, if it is not obvious.", metavar="COLUMN"
)
SUBJECT_COLUMN = Option(
    "subject_column",
    "--subject-column",
    "Person column",
    "The column that says whose scan it is, if it is not obvious.",
    metavar="COLUMN",
)
SUFFIX = Option(
    "suffix",
    "--suffix",
    "Suffix",
    "Which of a folder's scans to use, if it has several kinds: such as T1w, pet or trc-FDG_pet.",
    metavar="WORDS",
)
COLUMNS = _words(
    "columns", "--columns", "Keep columns", "Keep only these columns in the database, not all.", "COLUMN"
)

# The question
LABEL = Option("label", "--label", "Label", "The column to predict: classes or numbers.", metavar="COLUMN")
CONTROL = Option(
    "control",
    "--control",
    "Baseline class",
    "The class that the others are compared with. Names such as control, HC or non-AD are recognised.",
    metavar="VALUE",
)
THRESHOLD = Option(
    "threshold",
    "--threshold",
    "Split at",
    "Make two classes of a numeric label: up to this value, and above it.",
    float,
    metavar="NUMBER",
)
AS_CLASSES = _switch(
    "as_classes", "--classes", "Take numbers as classes", "Make each value of a numeric label a class."
)
WHERE = _words("where", "--where", "Only where", "Keep only the scans that pass, such as age>60.", "FILTER")
ADJUST = _words(
    "adjust", "--adjust", "Adjust for", "Count only the scan's evidence beyond these covariates.", "COLUMN"
)
COVARIATES = _words(
    "covariates",
    "--covariate",
    "Covariates",
    "Such as age=71 sex=F, where no table gives them: for z-scores, an adjusted model, or an age's gap.",
    "NAME=VALUE",
)

# Both methods
REFERENCE = Option(
    "reference",
    "--reference",
    "Reference",
    f"A template to align scans to, in the atlas's space, such as {T1_TEMPLATE} or {FDG_TEMPLATE}. Unaligned "
    "scans go to MNI space without one. For .key files, an image on their grid.",
    metavar="IMAGE",
)
ATLAS = Option(
    "atlas",
    "--atlas",
    "Atlas",
    f"AAL or another labelmap, to choose or name regions. Once you have got AAL, it is {KEPT_AAL}.",
    metavar="LABELMAP",
)
ATLAS_NAMES = Option(
    "names", "--atlas-names", "Region names", "A table of the atlas's region names.", metavar="FILE"
)
METHOD = Option(
    "method",
    "--method",
    "Use the method as published",
    "The paper's own method tells two classes apart. The default is more accurate.",
    default="default",
    choices=("default", "paper"),
)
SEED = _whole("seed", "--seed", "Seed", "Of the folds, subsets and published templates.", 0, 0, 2**31 - 1)

# BrainHMAX
REGIONS = _words(
    "regions",
    "--regions",
    "Regions",
    "Look only in these: names, numbers, lobes, alzheimer or nfl.",
    "REGION",
)
NORMALISE_TO = _words(
    "normalise_to",
    "--normalise-to",
    "Normalise to",
    "Regions whose mean intensity is taken as 1, such as cerebellum, in place of spared tissue's.",
    "REGION",
)
OTHER_REGIONS = _words(
    "other_regions", "--compare-regions", "Compare with", "A second list of regions to test.", "REGION"
)
CONTROLS_ONLY = _switch(
    "controls_only",
    "--controls-only",
    "Learn from the controls alone",
    "Give each region a z-score instead of a probability. With no label, every scan is a control.",
)
TEMPLATES = _whole("templates", "--templates", "Templates", "Published method: how many.", 100, 1, 1000)
CLASSIFIER = Option(
    "classifier",
    "--classifier",
    "Neural network",
    "Published method: the paper's network can replace logistic regression.",
    default="logistic",
    choices=("logistic", "network"),
)

# KeypointKDE
KEPT = _whole("kept", "--keep", "Keypoints kept", "Published method: how many count.", 216, 1, 1_000_000)
FDR = Option(
    "fdr",
    "--fdr",
    "FDR",
    "Published method: count the keypoints that pass this false discovery rate instead.",
    float,
    metavar="RATE",
    limits=(1e-9, 0.999),
)

# Batches
MAPS = _switch("maps", "--no-maps", "Maps", "Write each scan's maps.", default=True)
TABLES = _switch("tables", "--tables", "Tables", "Write each scan's tables of regions and more.")
REPORT = _switch("report", "--report", "Pages", "Write a page for each scan, to read or print.")
ALIGNED = _switch("aligned", "--save-aligned", "Aligned scans", "Write each aligned scan, and the reference.")
TRANSFORM = Option(
    "transform",
    "--transform",
    "Transform",
    "A linear transform to use in place of alignment.",
    metavar="FILE",
)
REPLACE = _switch(
    "replace",
    "--replace",
    "Replace other results",
    "Delete the folder's earlier results even if they are of other scans or another task, or were edited.",
)

# Studies
FOLDS = _whole("folds", "--folds", "Folds", "For cross-validation, by person.", 10, 2, 100_000)
BALANCE = _switch("balance", "--balance", "Balance the classes", "Draw equally many people from each class.")
MATCH = _words("match", "--match", "Match on", "Draw a subset whose classes match on these.", "COLUMN")
HOLD_OUT = Option(
    "hold_out", "--hold-out", "Hold out", "Make a fold of each value, such as each site.", metavar="COLUMN"
)
TEST = Option("test", "--test", "Test table", "Train on everything, and test on this table.", metavar="TABLE")
SHUFFLE = _switch("shuffle", "--shuffle", "Shuffle the labels", "See what chance looks like.")
EXPORT_FEATURES = _switch(
    "export_features", "--export-features", "Export features", "Also write each scan's features."
)
QUICK = _switch("quick", "--quick", "Group maps only", "Test only the chosen method, and draw its maps.")

# Running
AVERAGE_FRAMES = _switch(
    "average_frames",
    "--average-frames",
    "Average the frames of 4D files",
    "Average the frames of a 4D scan, such as dynamic PET, instead of refusing it.",
)
ALREADY_ALIGNED = _switch(
    "already_aligned",
    "--already-aligned",
    "The scans are aligned already",
    "Leave every scan where it lies. One that is clearly out of place is still refused.",
)
WORKERS = _whole("workers", "--workers", "Cores", "How many local cores to use, if not all.", None, 0, 1024)
SCHEDULER = Option(
    "scheduler", "--scheduler", "Dask scheduler", "Use this Dask cluster instead.", metavar="ADDRESS"
)
CACHE = _switch(
    "cache", "--no-cache", "Keep finished subjects", "Keep finished scans or reuse kept ones.", default=True
)
