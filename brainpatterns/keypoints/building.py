"""Making a database from scans or `.key` files, and changing who is in it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from brainpatterns import options
from brainpatterns.cohort.labels import find_column
from brainpatterns.cohort.people import named_people, person_key, recognised
from brainpatterns.cohort.table import Cohort, as_cohort
from brainpatterns.errors import InputError, MisfitError
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import VolumeSource, read_volume
from brainpatterns.keypoints.database import Database, Entry
from brainpatterns.keypoints.keyfile import KeyFile, read_key_file
from brainpatterns.keypoints.sift.points import voxel_size
from brainpatterns.keypoints.space import KeySpace, is_key_file
from brainpatterns.keypoints.survey import is_surveyed, member_sample, with_brains
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import SampleScans, measure_cohort, scanners_for
from brainpatterns.preprocess.recipe import Recipe
from brainpatterns.preprocess.reference import build_reference
from brainpatterns.progress import Log, steps
from brainpatterns.text import caseless, listing

_UNSTATED_SHAPE = (256, 256, 256)
# Databases get shared, and the folders of an absolute path in some other column name people and machines.
_FOLDERS = re.compile(r"^([A-Za-z]:|~)?[/\\].*[/\\]")


def build_database(
    table: str | Path | Cohort,
    *,
    reference: VolumeSource | None = None,
    columns: Sequence[str] = (),
    run: Run | None = None,
) -> tuple[Database, Log]:
    """Build a database, and say what was assumed and which scans could not be used.

    Parameters
    ----------
    reference
        For scans, a template to align them to. For `.key` files, an image on the grid that they were made
        from, which lets the database classify scans too.
    columns
        The only columns to keep besides the IDs. By default, all.

    Examples
    --------
    >>> database, log = api.build_database(demo.table, columns=["group"])
    >>> list(database.columns), log.failures
    (['group'], {})
    """
    run, cohort = run or Run(), as_cohort(table)
    log = Log([*cohort.notes])
    if columns:
        cohort = _with_only(cohort, [find_column(cohort.columns, name) for name in columns])
    space = space_for(cohort.files, reference, run, log)
    database = Database.assemble(space, _entries(space, cohort, 0, run, log), not columns)
    database, averaged = (
        _without_misfits(database, database, 0, run, log),
        SampleScans(cohort.files, run).files,
    )
    outside = {id_ for id_, file in zip(cohort.ids, cohort.files, strict=True) if file not in averaged}
    return _with_people(replace(database, outside_reference=sorted(outside & set(database.ids))), log), log


def add_subjects(
    database: Database, table: str | Path | Cohort, run: Run | None = None
) -> tuple[Database, Log]:
    """A copy of the database with more subjects. Only theirs are measured.

    Saving it to the file that the database came from appends them, as a rule, and rewrites nobody else.

    Examples
    --------
    >>> grown, log = api.add_subjects(database, api.Cohort(["new"], [demo.patient], {"group": ["patient"]}))
    >>> len(grown)
    33
    """
    run, cohort = run or Run(), as_cohort(table)
    log = Log([*cohort.notes])
    present = set(map(caseless, database.ids))
    if taken := [id_ for id_ in cohort.ids if caseless(id_) in present]:
        raise InputError(f"The database has {listing(taken)} already. Remove them first, or use other IDs.")
    if database.space.from_scans and any(map(is_key_file, cohort.files)):
        raise InputError("This database was built from scans, so add scans to it rather than .key files.")
    if not database.keeps_all_columns:
        cohort = _with_only(cohort, list(database.columns))
    added = _entries(database.space, cohort, int(np.count_nonzero(database.copy_sizes)), run, log)
    if is_surveyed(database) and len(cohort) < len(database):
        grown = database.extended(added)
    else:  # Assembling everyone again then costs little more, and gives a survey that stands for them all.
        entries = itertools.chain(database.entries(range(len(database))), added)
        grown = Database.assemble(database.space, entries, database.keeps_all_columns)
    grown = _without_misfits(grown, database, len(database), run, log)
    return _with_people(grown.following(database), log), log


def remove_subjects(database: Database, ids: Sequence[str]) -> Database:
    """A copy of the database without these people: all their scans' keypoints, thumbnails and cells.

    Each is named by one scan's ID, or as the table named the person. The copy's `removal_notes` say which
    scans went and what stays. Saving it empties the cache.

    Examples
    --------
    >>> len(api.remove_subjects(database, ["sim001", "sim002"]))
    30
    """
    by_id = {caseless(id_): row for row, id_ in enumerate(database.ids)}
    by_person = {person_key(person): row for row, person in enumerate(database.persons) if person}
    rows = {id_: by_id.get(caseless(id_), by_person.get(person_key(id_), -1)) for id_ in ids}
    if unknown := [id_ for id_, row in rows.items() if row < 0]:
        raise InputError(f"The database has no subject {listing(unknown)}. Check the IDs.")
    leaving = np.isin(database.people, database.people[list(rows.values())])
    outside = set(database.outside_reference)
    removed = {id_: id_ not in outside for id_ in itertools.compress(database.ids, leaving)}
    fewer = with_brains(_without(database, leaving)).following(database)
    return replace(fewer, removed={**database.removed, **removed})


def _without(database: Database, leaving: np.ndarray) -> Database:
    staying = np.flatnonzero(~leaving).tolist()
    return Database.assemble(database.space, database.entries(staying), database.keeps_all_columns)


def _with_only(cohort: Cohort, names: Sequence[str]) -> Cohort:
    """Without the other columns. If one of them named the people, each goes by their first ID instead."""
    kept = {name: cells for name, cells in cohort.columns.items() if caseless(name) in map(caseless, names)}
    shown = {person_key(cell) for cells in (cohort.ids, *kept.values()) for cell in cells} | {""}
    first_ids: dict[str, str] = {}
    subjects = [
        person if person_key(person) in shown else first_ids.setdefault(person_key(person), id_)
        for person, id_ in zip(cohort.persons, cohort.ids, strict=True)
    ]
    return replace(cohort, columns=kept, subjects=subjects)


def _entries(space: KeySpace, cohort: Cohort, copied: int, run: Run, log: Log) -> Iterator[Entry]:
    # Reading a .key file again is quicker than keeping a copy of it.
    run = replace(run, cache=run.cache and not all(map(is_key_file, cohort.files)))
    persons = cohort.persons
    for row, measured in measure_cohort(space, cohort, run, log, scanners_for(cohort.files, copied)):
        if space.key_kind and (own := str(measured.get("key_space", space.key_kind[0]))) != space.key_kind[0]:
            raise InputError(
                f"{cohort.files[row].name}, line 4: its coordinates are in {own}, but the other "
                f".key files' are in {space.key_kind[0]}. Extract them all with -w, or all without."
            )
        cells = {name: _FOLDERS.sub("", column[row]) for name, column in cohort.columns.items()}
        yield Entry(cohort.ids[row], persons[row], cells, measured)


def _without_misfits(database: Database, known: Database, first: int, run: Run, log: Log) -> Database:
    """Nothing has checked yet that the `.key` files from row `first` on are aligned with the `known`."""
    if database.space.from_scans or len(database) < 3:
        return database
    sample, misfits = member_sample(known), {}
    for subject in steps(range(first, len(database)), "Checking alignment", run.progress):
        try:
            sample.check(database.points(subject), database.ids[subject], subject)
        except MisfitError as error:
            misfits[database.ids[subject]] = str(error)
    if len(misfits) > len(database) / 2:
        raise InputError(
            "The .key files are not aligned with each other: few keypoints match in place. Build the "
            "database from the scans, which are aligned automatically, or align them before featExtract."
        )
    log.failures |= misfits
    if misfits and len(database.parts) > 1:
        staying = [row for row in range(first, len(database)) if database.ids[row] not in misfits]
        return known.extended(database.entries(staying))
    return _without(database, np.isin(database.ids, list(misfits))) if misfits else database


def _with_people(database: Database, log: Log) -> Database:
    database = with_brains(database)
    log.notes += recognised(database.ids, named_people(database.persons), database.people)
    return database


def space_for(scans: Sequence[VolumeSource], reference: VolumeSource | None, run: Run, log: Log) -> KeySpace:
    template = None if reference is None else read_volume(reference)
    key_files = [Path(str(scan)) for scan in scans if is_key_file(scan)]
    if key_files:
        return _space_of_keys(key_files, template, run, log)
    space = _space_of_scans(scans, template, run)
    log.notes += space.recipe.notes
    return space


def _space_of_scans(sources: Sequence[VolumeSource], template: Volume | None, run: Run) -> KeySpace:
    scans = SampleScans(sources, run)
    recipe = Recipe.fit(scans, template, run)
    grids = list(scans.grids.values())
    assert recipe.reference is not None
    spacing = float(np.median([voxel_size(grid) for grid in grids]).round(2))
    # The cohort's own box, if it has one, so that 1 mm scans need no resampling.
    common = max(grids, key=lambda grid: sum(map(grid.matches, grids)))
    shares_a_grid = sum(map(common.matches, grids)) > len(grids) / 2
    brain = recipe.reference.template.grid.to_world(np.argwhere(recipe.reference.template.array > 0))
    box = Grid.covering(brain, 1.0, margin=20)
    own = Grid.covering(common.corners, 1.0)
    voxels = own.to_voxels(brain)
    if (
        shares_a_grid
        and np.prod(own.shape) < 2 * np.prod(box.shape)
        and np.all((voxels > -9) & (voxels < np.add(own.shape, 8)))
    ):
        # .key files made from these scans only compare if their voxels ran the same way.
        same_axes = np.all(np.diag(common.affine)[:3] > 0.99 * common.spacing)
        return KeySpace(own, own if same_axes else None, recipe, scan_spacing=spacing)
    return KeySpace(box, None, recipe, scan_spacing=spacing)


def _space_of_keys(files: Sequence[Path], template: Volume | None, run: Run, log: Log) -> KeySpace:
    first = _first_readable(files)
    if template is not None:
        grid = template.grid
    elif first.grid is not None:
        grid = first.grid
        log.notes.append("With no reference image, scans must be aligned already to be classified.")
    else:
        spacing = np.ones(3) if first.spacing is None else first.spacing
        grid = Grid(first.shape or _UNSTATED_SHAPE, np.diag([*spacing, 1.0]))
        log.notes.append(
            "The .key files do not say where their voxels lie, so this database classifies only .key files. "
            f"To classify scans, give an image on the grid that they were made from ({options.REFERENCE})."
        )
    if first.zoom != 1:
        log.notes.append(
            "The .key files were made with -2+ or -2-, so keypoints of scans will match them only roughly."
        )
    extraction_grid = first.extraction_grid(grid)
    reference = None if template is None else build_reference([], template, run.progress)
    placed = template is not None or first.grid is not None
    return KeySpace(
        extraction_grid, grid, Recipe(reference, run.average_frames), (first.space, first.zoom), placed
    )


def _first_readable(files: Sequence[Path]) -> KeyFile:
    errors = []
    for file in files:
        try:
            return read_key_file(file)
        except InputError as error:
            errors.append(error)
    raise InputError(f"None of the .key files can be used. The first: {errors[0]}")
