"""Reading and writing `.key` files. The headers here are spelled as featExtract 1.1 spells them."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Grid
from brainpatterns.keypoints.keyfile import read_key_file, write_key_file
from brainpatterns.keypoints.keyformat import COLUMN_NAMES, MAX_FILE_BYTES
from brainpatterns.keypoints.sift.points import Keypoints

SHAPE = (71, 80, 63)
FIRST_ROW_LINE = 7


def grid_with(directions, origin=(10, -20, 30), shape=SHAPE):
    affine = np.eye(4)
    affine[:3] = np.column_stack([directions, origin])
    return Grid(shape, affine)


RAS = grid_with(1.5 * np.eye(3))
LAS = grid_with(np.diag([-1.5, 1.5, 1.5]))
PSR = grid_with([[0, 0, 1.5], [-1.5, 0, 0], [0, 1.5, 0]])
OBLIQUE = grid_with(0.7 * Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix())
ANISOTROPIC = grid_with([[0, 0, 1.5], [-1, 0, 0], [0, 1.2, 0]])
CUBIC_GRIDS = [RAS, LAS, PSR, OBLIQUE]


def keypoints_in(grid, count=12, seed=0, least_scale=3.7):
    random = np.random.default_rng(seed)
    return Keypoints(
        position=grid.to_world(random.uniform(0.1, 0.9, (count, 3)) * grid.shape).astype(np.float32),
        scale=(np.linspace(least_scale, 12, count) * grid.spacing.prod() ** (1 / 3)).astype(np.float32),
        is_maximum=random.random(count) < 0.5,
        descriptor=random.random((count, 64)).argsort().astype(np.uint8),
        eigenvalues=random.random((count, 3), np.float32),
        orientation=np.linalg.qr(random.normal(size=(count, 3, 3)))[0].astype(np.float32),
    )


def featextract_lines(keypoints, grid, *, matrix=None, form="qto_xyz", zoom=1):
    """What featExtract writes for these keypoints, with a reoriented row after each upright one."""
    position = grid.to_voxels(keypoints.position) + (0.25 if zoom == 2 else 0.5)
    scale, orientation = keypoints.scale / grid.spacing.prod() ** (1 / 3), keypoints.orientation
    space = "voxels: 1.0 0.0 0.0 0.0 0.0 1.0 0.0 0.0 0.0 0.0 1.0 0.0 0.0 0.0 0.0 1.0"
    if matrix is not None:
        position, scale = position @ matrix[:3, :3].T + matrix[:3, 3], keypoints.scale
        orientation = orientation @ matrix[:3, :3].T / grid.spacing[0]
        space = (
            f"millimeters ({form}) : {' '.join(f'{value:f}' for value in matrix[:3].flat)} 0.0 0.0 0.0 1.0"
        )
    lines = [
        "# featExtract 1.1",
        "# Extraction Voxel Resolution (ijk) : " + " ".join(str(int(n * zoom)) for n in grid.shape),
        "# Extraction Voxel Size (mm)  (ijk) : " + " ".join(f"{size:f}" for size in grid.spacing),
        "# Feature Coordinate Space: " + space,
        f"Features: {2 * len(keypoints)}",
        COLUMN_NAMES,
    ]
    for i, ranks in enumerate(keypoints.descriptor):
        geometry = "".join(
            f"{x:f}\t" for x in [*position[i], scale[i], *orientation[i].flat, *keypoints.eigenvalues[i]]
        )
        flag = 16 * keypoints.is_maximum[i]
        lines += [
            geometry + "".join(f"{n}\t" for n in row) for row in ([flag, *ranks], [flag + 32, *ranks[::-1]])
        ]
    return lines


def sound_lines():
    return featextract_lines(keypoints_in(RAS), RAS)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("keys") / "Müller 01.key"


@pytest.fixture(scope="module")
def read(path):
    def read_lines(lines, newline="\n", encoding="utf-8"):
        path.write_bytes(newline.join(lines).encode(encoding))
        return read_key_file(path)

    return read_lines


def assert_same(ours, expected):
    for field in fields(Keypoints):
        value, expected_value = getattr(ours, field.name), getattr(expected, field.name)
        assert value.dtype == expected_value.dtype
        np.testing.assert_allclose(value, expected_value, atol=2e-4)


@given(st.sampled_from([*CUBIC_GRIDS, ANISOTROPIC]), st.integers(0, 30), st.integers(0, 999))
def test_round_trip(path, grid, count, seed):
    keypoints = keypoints_in(grid, count, seed)
    write_key_file(path, keypoints, grid)
    file = read_key_file(path)
    assert (file.name, file.space, file.shape, file.grid, len(file)) == (
        str(path),
        "voxels",
        SHAPE,
        None,
        count,
    )
    assert_same(file.keypoints_on(grid), keypoints)


def test_writes_what_featextract_writes(path):
    grid = grid_with([[0, 0, 2], [-2, 0, 0], [0, 2, 0]])
    write_key_file(path, keypoints_in(grid), grid)
    ours, theirs = path.read_bytes().decode().split("\n"), featextract_lines(keypoints_in(grid), grid)
    assert ours[1:] == [*theirs[1:4], "Features: 12", theirs[5], *theirs[6::2], ""]


@pytest.mark.parametrize("grid", CUBIC_GRIDS)
@pytest.mark.parametrize("form", [None, "qto_xyz", "sto_xyz"])
@pytest.mark.parametrize("zoom", [1, 2, 0.5])
def test_places_every_kind_of_coordinates(read, grid, form, zoom):
    keypoints = keypoints_in(grid, least_scale=3.7 / zoom)
    file = read(featextract_lines(keypoints, grid, matrix=form and grid.affine, form=form, zoom=zoom))
    assert (file.space, file.zoom) == ("millimetres" if form else "voxels", zoom)
    assert file.shape == ((70, 80, 62) if zoom < 1 else SHAPE)
    assert file.grid.matches(Grid(file.shape, grid.affine)) if form else file.grid is None
    np.testing.assert_allclose(file.extraction_grid(grid).spacing, file.spacing / zoom, rtol=1e-5)
    assert_same(file.keypoints_on(grid), keypoints)


def test_millimetres_without_a_qform_are_not_world_space(read):
    file = read(featextract_lines(keypoints_in(PSR), PSR, matrix=np.diag([1.5, 1.5, 1.5, 1])))
    assert (file.space, file.grid) == ("millimetres", None)
    assert_same(file.keypoints_on(PSR), keypoints_in(PSR))


@pytest.mark.parametrize("rounded", [95, 96])
def test_millimetres_of_an_anisotropic_image_come_from_its_isotropic_copy(read, rounded):
    copy = grid_with([[0, 0, 1], [-1, 0, 0], [0, 1, 0]], shape=(71, rounded, 94))
    file = read(featextract_lines(keypoints_in(copy), copy, matrix=copy.affine))
    assert file.extraction_grid(ANISOTROPIC).matches(copy)
    assert_same(file.keypoints_on(ANISOTROPIC), keypoints_in(copy))
    assert_same(file.keypoints_on(copy), keypoints_in(copy))


def test_a_bare_header_means_voxels(read):
    lines = sound_lines()
    file = read([lines[0], *lines[4:]])
    assert (file.space, file.shape, file.spacing, file.grid) == ("voxels", None, None, None)
    assert_same(file.keypoints_on(RAS), keypoints_in(RAS))
    with pytest.raises(InputError, match="outside the reference's 35×40×31 voxels"):
        file.keypoints_on(Grid((35, 40, 31), RAS.affine))


@given(
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252"]),
    st.sampled_from(["\t", " ", "  "]),
    st.lists(st.sampled_from(["", " ", "\t"]), max_size=3),
)
def test_line_ends_encodings_and_blanks_do_not_matter(read, newline, encoding, separator, ending):
    lines = ["# Müller", *(line.replace("\t", separator) for line in sound_lines()), *ending]
    assert_same(read(lines, newline, encoding).keypoints_on(RAS), keypoints_in(RAS))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (Grid((71, 80, 64), RAS.affine), "71×80×63 voxels, but the reference has 71×80×64"),
        (Grid((142, 160, 126), RAS.affine), "but the reference has 142×160×126"),
        (grid_with(np.eye(3)), "1.5×1.5×1.5 mm voxels, but the reference has 1×1×1 mm"),
        (LAS, "stored in RAS order, but the reference is stored in LAS order"),
        (PSR, "stored in PSR order"),
        (grid_with(1.5 * np.eye(3), origin=(10, -20, 50)), "20.0 mm away"),
    ],
)
def test_refuses_a_grid_that_the_header_contradicts(read, reference, message):
    file = read(featextract_lines(keypoints_in(RAS), RAS, matrix=RAS.affine))
    with pytest.raises(InputError, match=f"01.key .*{message}"):
        file.keypoints_on(reference)


@given(
    st.integers(0, 23),
    st.integers(0, 80),
    st.sampled_from(["nan", "-inf", "1e99", "1,5", "-1.#IND", "", "3 4"]),
)
def test_refuses_a_bad_value_in_any_row(read, row, column, word):
    lines = sound_lines()
    words = lines[FIRST_ROW_LINE - 1 + row].split()
    words[column] = word
    lines[FIRST_ROW_LINE - 1 + row] = "\t".join(words)
    with pytest.raises(InputError, match=f"01.key, line {FIRST_ROW_LINE + row}: "):
        read(lines)


@pytest.mark.parametrize(
    ("column", "word", "message"),
    [
        (0, "-3", "outside the 71×80×63 voxels"),
        (2, "900", "outside the 71×80×63 voxels"),
        (3, "0", "scale is not positive"),
        (5, "x", "'x' is not a number"),
        (16, "0.5", "flag"),
        (16, "1e20", "flag"),
        (17, "64", "not a permutation"),
        (17, "256", "not a permutation"),
        (17, "1", "not a permutation"),
        (17, "0.5", "not a permutation"),
    ],
)
def test_names_what_is_wrong_with_a_row(read, column, word, message):
    lines = sound_lines()
    words = [*lines[9].split()[:17], *map(str, range(64))]
    words[column] = word
    lines[9:10] = ["", "\t".join(words)]
    with pytest.raises(InputError, match=f"line 11: .*{message}"):
        read(lines)


@given(st.data())
def test_refuses_a_file_cut_anywhere(read, data):
    text = "\n".join(sound_lines()).rstrip()
    with pytest.raises(InputError, match=r"01\.key(, line \d+:| is empty)"):
        read([text[: data.draw(st.integers(0, len(text) - 1))]])


@pytest.mark.parametrize(
    ("number", "line", "message"),
    [
        (5, "Features: 25", "announces 25 rows, but 24 follow"),
        (5, "Features: 23", "announces 23 rows, but 24 follow"),
        (5, "Features: many", "expected 'Features:'"),
        (2, "# Extraction Voxel Resolution (ijk) : 71 80", "expected 3 numbers"),
        (2, "# Extraction Voxel Resolution (ijk) : 71 80 0", "positive whole numbers"),
        (3, "# Extraction Voxel Size (mm)  (ijk) : 1 nan 1", "expected 3 numbers"),
        (3, "# Extraction Voxel Size (mm)  (ijk) : 1 0 1", "must be positive"),
        (4, "# Feature Coordinate Space: millimeters (qto_xyz)", "expected 16 numbers"),
        (4, "# Feature Coordinate Space: millimeters (qto_xyz) :" + " 0" * 15 + " 1", "matrix"),
        (4, "# Feature Coordinate Space: inches", "must be voxels or millimeters"),
    ],
)
def test_refuses_a_bad_header(read, number, line, message):
    lines = sound_lines()
    lines[number - 1] = line
    with pytest.raises(InputError, match=f"line {number}: .*{message}"):
        read(lines)


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 2000), st.integers(0, 20), st.binary(max_size=20))
def test_overwritten_bytes_never_crash_the_reader(path, start, length, noise):
    text = "\n".join(featextract_lines(keypoints_in(LAS, 3), LAS, matrix=LAS.affine)).encode()
    path.write_bytes(text[:start] + noise + text[start + length :])
    try:
        keypoints = read_key_file(path).keypoints_on(LAS)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(keypoints.position).all()


def test_refuses_a_missing_or_huge_file(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*huge\.key"):
        read_key_file(tmp_path / "huge.key")
    with (tmp_path / "huge.key").open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match=r"limit for a \.key file is 200 MB"):
        read_key_file(tmp_path / "huge.key")
