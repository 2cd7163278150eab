"""The commands, and which options each takes. Nothing heavy is imported, so that help is instant."""

from argparse import ArgumentParser, _SubParsersAction

from brainpatterns import __version__
from brainpatterns import options as o

_TABLE = (o.FOLDER, o.ID_COLUMN, o.SUBJECT_COLUMN, o.SUFFIX)
_LABEL = (o.LABEL, o.CONTROL, o.THRESHOLD, o.AS_CLASSES, o.WHERE, o.ADJUST)
_ATLAS = (o.ATLAS, o.ATLAS_NAMES)
_RUN = (o.AVERAGE_FRAMES, o.ALREADY_ALIGNED, o.WORKERS, o.SCHEDULER, o.CACHE)
_HMAX = (
    *_TABLE,
    *_LABEL,
    *_ATLAS,
    o.REFERENCE,
    o.REGIONS,
    o.NORMALISE_TO,
    o.METHOD,
    o.TEMPLATES,
    o.CLASSIFIER,
)
_KEYPOINTS = (*_LABEL, *_ATLAS, o.METHOD, o.KEPT, o.FDR)
_BATCH = (*_TABLE, o.COVARIATES, o.MAPS, o.TABLES, o.REPORT, o.ALIGNED, o.TRANSFORM)
_STUDY = (o.FOLDS, o.SEED, o.BALANCE, o.MATCH, o.HOLD_OUT, o.TEST, o.SHUFFLE, o.EXPORT_FEATURES, o.QUICK)
_EVALUATE = "cross-validate, compare with simpler methods and write a report"
# The positional arguments: what each is called in the help, how many words it takes, and what it is.
_POSITIONAL: dict[str, tuple[str, str | None, str]] = {
    "table": ("TABLE", None, "CSV, TSV or Excel, with a row per scan; or a BIDS folder"),
    "inputs": ("INPUT", "+", "a scan, a .key file, a folder of them or a table"),
    "model": ("MODEL", None, f"a trained model, or {o.FDG_MODEL}"),
    "any_model": ("MODEL", "?", "a trained model, or the name of a ready-made one"),
    "aal_file": ("FILE", "?", "the makers' archive or its labelmap, to keep in place of a download"),
    "database": ("DATABASE", None, "a keypoint database"),
    "source": (
        "DATABASE|MODEL",
        None,
        f"a keypoint database, which needs --label; a model trained from one; or {o.T1_MODEL}",
    ),
    "image": ("IMAGE", None, "a scan"),
    "ids": ("ID", "+", "a scan or a person in the database"),
}


def make_parser() -> ArgumentParser:
    """Each command sets `handler` to the module of `brainpatterns.cli` and the function that run it."""
    parser = ArgumentParser(
        prog="brainpatterns",
        description="Which group a brain scan resembles, and where the evidence lies. "
        "For research, not diagnosis.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    top = _Commands(parser.add_subparsers(required=True, metavar="COMMAND"), "common")
    demo = _Commands(top.parsers, "demo").add(
        "demo", "simulate a cohort, run both methods and draw their maps", [], o.REPLACE, *_RUN
    )
    demo.add_argument("--out", default="brainpatterns-demo", metavar="DIR", help="default: %(default)s")

    hmax = top.group("hmax", "BrainHMAX: local uptake and Gabor features within atlas regions")
    hmax.add(
        "train",
        "train a model on a table of scans",
        ["table"],
        *_HMAX,
        o.SEED,
        o.CONTROLS_ONLY,
        *_RUN,
        out="MODEL",
    )
    hmax.add(
        "predict", "classify scans with a model", ["model", "inputs"], *_ATLAS, *_BATCH, *_RUN, out="DIR"
    )
    hmax.add(
        "evaluate", _EVALUATE, ["table"], *_HMAX, o.OTHER_REGIONS, *_STUDY, *_RUN, out="DIR", needs=o.LABEL
    )

    keys = top.group("keypoints", "KeypointKDE: evidence from 3D SIFT-Rank keypoints")
    keys.add(
        "extract", "write an image's upright keypoints as featExtract does", ["image"], *_RUN, out="FILE.key"
    )
    keys.add(
        "build",
        "build a database from scans or .key files",
        ["table"],
        *_TABLE,
        o.REFERENCE,
        o.COLUMNS,
        *_RUN,
        out="DATABASE",
    )
    keys.add(
        "train",
        "learn one label into a model that holds nobody's data",
        ["database"],
        *_LABEL,
        *_RUN,
        out="MODEL",
        needs=o.LABEL,
    )
    keys.add(
        "predict",
        "classify scans or .key files",
        ["source", "inputs"],
        *_KEYPOINTS,
        *_BATCH,
        *_RUN,
        out="DIR",
    )
    keys.add(
        "evaluate", _EVALUATE, ["database"], *_KEYPOINTS, *_TABLE, *_STUDY, *_RUN, out="DIR", needs=o.LABEL
    )
    keys.add("add", "add a table's subjects to a database", ["database", "table"], *_TABLE, *_RUN)
    keys.add("remove", "remove people, with all their scans, from a database", ["database", "ids"])
    keys.add("info", "list a database's size and label columns, and what it reveals", ["database"])

    top.add(
        "calibrate",
        "correct a model for another site, from a few labelled scans made there",
        ["model", "table"],
        *_TABLE,
        *_RUN,
        out="MODEL",
    )
    top.add("models", "show the ready-made models, or one model's card", ["any_model"])
    aal = top.add("get-aal", "download the AAL atlas from its makers, and keep it", ["aal_file"])
    aal.add_argument("--yes", action="store_true", help="download without asking")
    cache = top.add("cache", "show where the cache is and how large", [])
    cache.add_argument("--clear", action="store_true", help="delete everything in it")
    return parser


class _Commands:
    def __init__(self, parsers: _SubParsersAction, module: str) -> None:
        self.parsers, self._module = parsers, module

    def group(self, name: str, summary: str) -> "_Commands":
        parser = self.parsers.add_parser(name, help=summary, description=summary)
        return _Commands(parser.add_subparsers(required=True, metavar="COMMAND"), name)

    def add(
        self,
        name: str,
        summary: str,
        positional: list[str],
        *options: o.Option,
        out: str = "",
        needs: o.Option | None = None,
    ) -> ArgumentParser:
        command = self.parsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=(self._module, name.replace("-", "_")))
        for argument in positional:
            metavar, count, help_ = _POSITIONAL[argument]
            command.add_argument(argument, metavar=metavar, nargs=count, help=help_)
        if out:
            command.add_argument("--out", required=True, metavar=out, help="Where to write the result.")
        for option in (*options, *[o.REPLACE] * (out == "DIR")):
            command.add_argument(option.flag, dest=option.name, required=option is needs, **_keywords(option))
        return command


def _keywords(option: o.Option) -> dict:
    if option.kind is bool and option.default:
        return {"action": "store_false", "help": f"Do not {option.help[0].lower()}{option.help[1:]}"}
    if option.kind is bool:
        return {"action": "store_true", "help": option.help}
    shared = {"metavar": option.metavar, "help": option.help_with_range}
    if option.kind is list:
        return shared | {"nargs": "+", "action": "extend", "default": []}
    return shared | {"type": option.kind, "default": option.default, "choices": option.choices}
