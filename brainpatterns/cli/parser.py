"""The commands and their options. Nothing heavy is imported, so that help is instant."""

from argparse import ArgumentParser, _SubParsersAction

from brainpatterns import __version__


def make_parser() -> ArgumentParser:
    """Each command sets `handler` to the module of `brainpatterns.cli` and the function that run it."""
    parser = ArgumentParser(
        prog="brainpatterns",
        description="Which group a brain scan resembles, and where the evidence lies. "
        "For research, not diagnosis.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = _command(commands, "demo", "demo", "simulate a cohort, run both methods and draw their maps")
    demo.add_argument("--out", default="brainpatterns-demo", metavar="DIR", help="default: %(default)s")
    _add_run(demo)
    _add_hmax(_group(commands, "hmax", "BrainHMAX: Gabor templates within atlas regions"))
    _add_keypoints(_group(commands, "keypoints", "KeypointKDE: evidence from 3D SIFT-Rank keypoints"))
    cache = _command(commands, "common", "cache", "show where the cache is and how large")
    cache.add_argument("--clear", action="store_true", help="delete everything in it")
    return parser


def _add_hmax(commands: _SubParsersAction) -> None:
    train = _command(commands, "hmax", "train", "train a model on a table of scans")
    evaluate = _command(
        commands, "hmax", "evaluate", "cross-validate, compare with simpler methods and write a report"
    )
    for command in (train, evaluate):
        _add_table(command)
        _add_label(command, required=command is evaluate)
        _add_atlas(command, required=True)
        command.add_argument(
            "--reference", metavar="IMAGE", help="a template in the atlas's space, for unaligned scans"
        )
        _add_names(
            command,
            "--regions",
            "REGION",
            "names, label numbers, or the presets alzheimer and nfl (default: all)",
        )
        _add_names(
            command,
            "--normalise-to",
            "REGION",
            "regions whose mean intensity is 1 (default: the whole brain)",
        )
        _add_method(command)
        command.add_argument(
            "--templates", type=int, default=100, metavar="N", help="published method (default: 100)"
        )
        command.add_argument(
            "--classifier", choices=("logistic", "network"), default="logistic", help="published method"
        )
        command.add_argument("--seed", type=int, default=0, help="of the templates and folds (default: 0)")
    train.add_argument(
        "--controls-only", action="store_true", help="learn from the controls alone, to give z-scores"
    )
    train.add_argument("--out", required=True, metavar="MODEL")
    _add_names(evaluate, "--compare-regions", "REGION", "a second region list to test beside the first")
    _add_study(evaluate)

    predict = _command(commands, "hmax", "predict", "classify scans with a model")
    predict.add_argument("model", metavar="MODEL")
    _add_batch(predict)
    for command in (train, evaluate, predict):
        _add_run(command)


def _add_keypoints(commands: _SubParsersAction) -> None:
    extract = _command(
        commands, "keypoints", "extract", "write an image's upright keypoints as featExtract does"
    )
    extract.add_argument("image", metavar="IMAGE")
    extract.add_argument("--out", required=True, metavar="FILE.key")

    build = _command(commands, "keypoints", "build", "build a database from a table of scans or .key files")
    _add_table(build)
    build.add_argument(
        "--reference",
        metavar="IMAGE",
        help="a template to align scans to, or an image on the grid of the .key files",
    )
    build.add_argument("--out", required=True, metavar="DATABASE")

    predict, evaluate, add, remove, _ = on_database = [
        _command(commands, "keypoints", name, summary)
        for name, summary in (
            ("predict", "classify scans or .key files against a database"),
            ("evaluate", "cross-validate, compare with simpler methods and write a report"),
            ("add", "add a table's subjects to a database"),
            ("remove", "remove subjects from a database"),
            ("info", "list a database's size and label columns"),
        )
    ]
    for command in on_database:
        command.add_argument("database", metavar="DATABASE")
    _add_table(add)
    remove.add_argument("ids", nargs="+", metavar="ID")
    _add_batch(predict)
    _add_study(evaluate)
    evaluate.add_argument("--seed", type=int, default=0, help="of the folds (default: 0)")
    _add_matching(evaluate)
    for command in (predict, evaluate):
        _add_label(command, required=True)
        _add_atlas(command, required=False)
        _add_method(command)
        command.add_argument(
            "--keep", type=int, default=216, metavar="N", help="published method: keypoints that count"
        )
        command.add_argument(
            "--fdr", type=float, metavar="RATE", help="published method: choose them by this rate instead"
        )
    for command in (extract, build, predict, evaluate, add):
        _add_run(command)


def _group(commands: _SubParsersAction, name: str, summary: str) -> _SubParsersAction:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(
        required=True, metavar="COMMAND"
    )


def _command(commands: _SubParsersAction, module: str, name: str, summary: str) -> ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(handler=(module, name))
    return command


def _add_names(command: ArgumentParser, flag: str, metavar: str, summary: str) -> None:
    command.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=summary)


def _add_table(command: ArgumentParser) -> None:
    command.add_argument("table", metavar="TABLE", help="CSV, TSV or Excel, with a row per scan")
    _add_matching(command)


def _add_matching(command: ArgumentParser) -> None:
    command.add_argument("--folder", metavar="DIR", help="where a table's scans are (default: beside it)")
    command.add_argument("--id-column", metavar="COLUMN", help="a table's column of IDs")


def _add_label(command: ArgumentParser, required: bool) -> None:
    command.add_argument("--label", required=required, metavar="COLUMN", help="what to predict")
    command.add_argument("--control", metavar="VALUE", help="the baseline class")
    command.add_argument(
        "--threshold", type=float, metavar="NUMBER", help="split a numeric label into two classes"
    )
    command.add_argument("--classes", action="store_true", help="take a numeric label's values as classes")
    _add_names(command, "--where", "FILTER", "keep only the scans that pass, such as 'age>60'")


def _add_atlas(command: ArgumentParser, required: bool) -> None:
    command.add_argument("--atlas", required=required, metavar="LABELMAP", help="AAL or any other labelmap")
    command.add_argument("--atlas-names", metavar="FILE", help="a table of its region names")


def _add_method(command: ArgumentParser) -> None:
    command.add_argument(
        "--method", choices=("default", "paper"), default="default", help="paper: as published"
    )


def _add_batch(command: ArgumentParser) -> None:
    command.add_argument("inputs", nargs="+", metavar="INPUT", help="a scan, a folder of them or a table")
    command.add_argument("--out", required=True, metavar="DIR")
    _add_matching(command)
    command.add_argument("--no-maps", action="store_true", help="skip the maps")
    command.add_argument(
        "--tables", action="store_true", help="write each scan's regions and templates, or keypoints"
    )
    command.add_argument(
        "--save-aligned", action="store_true", help="write each aligned scan, and the reference"
    )
    command.add_argument(
        "--transform", metavar="FILE", help="a linear transform to use instead of automatic alignment"
    )


def _add_study(command: ArgumentParser) -> None:
    command.add_argument("--out", required=True, metavar="DIR")
    command.add_argument("--folds", type=int, default=10, metavar="N", help="default: 10")
    _add_names(command, "--adjust", "COLUMN", "covariates to remove inside each fold")
    command.add_argument("--balance", action="store_true", help="draw equally many people from each class")
    _add_names(command, "--match", "COLUMN", "draw a subset matched on these columns")
    command.add_argument("--hold-out", metavar="COLUMN", help="make a fold of each value, such as each site")
    command.add_argument("--test", metavar="TABLE", help="train on everything and test on this table")
    command.add_argument("--shuffle", action="store_true", help="shuffle the labels, to see chance")
    command.add_argument("--export-features", action="store_true", help="write each subject's features")
    command.add_argument("--quick", action="store_true", help="only the chosen method and its maps")


def _add_run(command: ArgumentParser) -> None:
    command.add_argument("--average-frames", action="store_true", help="average the frames of 4D scans")
    command.add_argument("--workers", type=int, metavar="N", help="local cores to use (default: all)")
    command.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead")
    command.add_argument("--no-cache", action="store_true", help="neither reuse nor keep finished subjects")
