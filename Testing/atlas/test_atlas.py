import numpy as np
import pytest

from brainpatterns.atlas.aal import AAL, AAL2_CODES, AAL3, AAL_CODES
from brainpatterns.atlas.atlas import PRESETS, read_atlas
from brainpatterns.atlas.name_tables import read_names
from brainpatterns.demo.phantom import REGION_NAMES, simulate_atlas, simulate_scan
from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.writing import write_volume

GRID = Grid.covering(np.array([[-70, -100, -60], [70, 70, 80]]), 2.0)


def stand_in(numbering):
    """A labelmap with one voxel at the centre of each region."""
    array = np.zeros(GRID.shape, np.int16)
    voxels = (GRID.to_voxels(list(numbering.centres.values())) + 0.5).astype(int)
    array[tuple(voxels.T)] = list(numbering.centres)
    return Volume(array, GRID.affine, "stand-in")


def shuffled():
    order = np.r_[0, np.random.default_rng(0).permutation(116) + 1]
    return Volume(order[stand_in(AAL).array], GRID.affine, "other")


def save_segmentation(path, layers, segments):
    lines = ["NRRD0004", "type: uchar", "dimension: 4", "space: left-posterior-superior", "encoding: raw"]
    lines += [f"sizes: {len(layers)} 2 2 2", "kinds: list domain domain domain", "space origin: (0,0,0)"]
    lines += ["space directions: none (1,0,0) (0,1,0) (0,0,1)"]
    for n, (layer, value, name) in enumerate(segments):
        lines += [f"Segment{n}_Layer:={layer}", f"Segment{n}_LabelValue:={value}", f"Segment{n}_Name:={name}"]
    path.write_bytes("\n".join([*lines, "\n"]).encode() + np.array(layers, np.uint8).tobytes("F"))
    return path


@pytest.mark.parametrize(
    ("numbering", "scheme", "label", "last"),
    [
        (AAL, "AAL", 37, 116),
        (AAL_CODES, "AAL", 4101, 9170),
        (AAL3, "AAL3", 41, 170),
        (AAL2_CODES, "AAL2", 4101, 9170),
    ],
)
def test_aal_is_named_in_each_numbering(numbering, scheme, label, last):
    atlas = read_atlas(stand_in(numbering))
    assert (atlas.scheme, atlas.names[label], max(atlas.names)) == (scheme, "Hippocampus_L", last)
    assert atlas.region_at([[0, 0, 500], [60, 60, 60]]) == ["", ""]
    assert atlas.region_at([numbering.centres[label]]) == ["Hippocampus_L"]


def test_part_of_aal_is_still_aal():
    labels = stand_in(AAL)
    assert read_atlas(Volume(labels.array[:30], GRID.affine)).scheme == "AAL"
    subset = read_atlas(Volume(labels.array * np.isin(labels.array, [37, 38]), GRID.affine))
    assert subset.names == {37: "Hippocampus_L", 38: "Hippocampus_R"}


@pytest.mark.parametrize(
    "labels", [shuffled(), Volume(stand_in(AAL).array[::-1], GRID.affine), simulate_atlas()]
)
def test_other_atlases_never_get_aal_names(tmp_path, labels):
    write_volume(labels, tmp_path / "a.nii")
    (tmp_path / "a.nii.txt").write_text("".join(f"{label} {name}\n" for label, name in AAL.names.items()))
    atlas = read_atlas(tmp_path / "a.nii")
    assert (atlas.scheme, atlas.names[7]) == (None, "Region 7")
    with pytest.raises(InputError, match=r"a\.nii\.txt is for an AAL atlas"):
        read_atlas(labels, tmp_path / "a.nii.txt")
    with pytest.raises(InputError, match="preset"):
        atlas.select(["nfl"])


def test_aal_in_a_subjects_space_takes_its_table():
    moved = Volume(stand_in(AAL).array, np.diag([0.9, 1.1, 1, 1]) @ GRID.affine + np.eye(4, k=3) * 40)
    atlas = read_atlas(moved, AAL.names)
    assert atlas.scheme is None
    assert atlas.select(["nfl"]) == read_atlas(stand_in(AAL)).select(["nfl"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.nii.txt", "1 Front_L 2001\r\n2 Front_R 2002\r\n\r\n"),
        ("a.txt", "7 Front_L 1\n8 Front_R 2\n"),
        ("a.txt", "FG\tFront_L\t1\nFD\tFront_R\t2\n"),
        ("a.txt", '0 0 0 0 0 0 0 "Clear Label"\n1 255 0 0 1 1 1 "Front_L"\n2 0 9 0 1 1 1 "Front_R"\n'),
        ("a.ctbl", "# Color table\n0 Background 0 0 0 0\n1 Front_L 2 1 2 255\n2 Front_R 1 2 1 255\n"),
        ("a.csv", '\ufeff"LabelValue","Name","Color_R"\n1,"Front_L",2\n2,"Front_R",1\n'),
        ("a.csv", "Regions\n\nColor_R;Name;LabelValue\n2;Front_L;1,0\n1;Front_R;2,0\n"),
        ("a.tsv", "index\tname\tdescription\n1\tFront_L\tthe left of the front\n2\tFront_R\tthe right\n"),
        (
            "a.xml",
            "<atlas><label><index>1</index><name>Front_L</name></label>"
            "<label><index>2</index><name>Front_R</name></label></atlas>",
        ),
        (
            "a.xml",
            "<atlas><header><type>Probabilistic</type></header>"
            '<label index="0">Front_L</label><label index="1">Front_R</label></atlas>',
        ),
    ],
)
def test_a_table_beside_the_atlas_is_found(tmp_path, name, text):
    write_volume(Volume(np.arange(8).reshape(2, 2, 2) % 3, np.eye(4)), tmp_path / "a.nii.gz")
    (tmp_path / name).write_bytes(text.encode())
    assert read_atlas(tmp_path / "a.nii.gz").names == {1: "Front_L", 2: "Front_R"}


def test_names_may_hold_spaces_and_numbers(tmp_path):
    (tmp_path / "a.txt").write_text("1 Front lobe, left\n2 Area 4\n3 Pons\n")
    assert read_names(tmp_path / "a.txt", [1, 2, 3]) == {1: "Front lobe, left", 2: "Area 4", 3: "Pons"}


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "none"), (b"9 Pons", "none"), (b"1 A\n1 B", "both"), (b"1 \xe9", "UTF-8")]
)
def test_unusable_name_tables_are_refused(tmp_path, content, cause):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.txt.*{cause}"):
        read_names(tmp_path / "a.txt", [1, 2])


def test_a_segmentation_brings_its_names(tmp_path):
    path = tmp_path / "a.seg.nrrd"
    first, second = [1, 1, 5, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0, 0]
    segments = [(0, 1, "Pons"), (0, 5, "Großhirn"), (1, 1, "Vermis")]
    assert read_atlas(save_segmentation(path, [first], segments[:2])).names == {1: "Pons", 5: "Großhirn"}
    atlas = read_atlas(save_segmentation(path, [first, second], segments))
    assert atlas.region_at([[0, 0, 0], [0, -1, 0], [-1, -1, 0]]) == ["Pons", "Großhirn", "Vermis"]
    with pytest.raises(InputError, match="Pons and Vermis overlap"):
        read_atlas(save_segmentation(path, [first, first], segments))


def test_whole_numbers_in_a_scalar_volume_are_labels():
    labels = simulate_atlas()
    atlas = read_atlas(Volume(np.where(labels.array, labels.array + 1e-4, np.nan), labels.affine))
    assert atlas.labels.array.dtype == np.int32
    np.testing.assert_array_equal(atlas.labels.array, labels.array)


def test_things_that_are_not_atlases_are_refused():
    scan = simulate_scan(0).array
    for array, cause in [(scan, "whole"), (scan.round(), "looks like a scan"), (scan * 0, "empty")]:
        with pytest.raises(InputError, match=cause):
            read_atlas(Volume(array, GRID.affine))


def test_resampling_names_the_regions_lost():
    atlas = read_atlas(simulate_atlas(), REGION_NAMES)
    left, lost = atlas.on_grid(Grid.covering(np.array([[-72, -98, -56], [-6, 74, 76]]), 3.0))
    assert lost == [name for name in REGION_NAMES.values() if name.endswith("_R")]
    assert set(left.names) == set(np.unique(left.labels.array)) - {0}
    with pytest.raises(InputError, match="misses the brain"):
        atlas.on_grid(Grid.covering(np.array([[200, 0, 0], [220, 20, 20]]), 2.0))


def test_selecting_regions():
    atlas = read_atlas(stand_in(AAL))
    assert atlas.select(["hippocampus", "AMYGDALA_r", "1", "vermis 10", "37"]) == [1, 37, 38, 42, 116]
    with pytest.raises(InputError, match="Did you mean Hippocampus_"):
        atlas.select(["hipocampus"])
    with pytest.raises(InputError, match='no region "999"'):
        atlas.select(["999"])


def test_presets_name_real_regions_on_both_sides():
    known = {*AAL.names.values(), *AAL3.names.values()}
    assert all(f"{region}_L" in known for regions in PRESETS.values() for region in regions)
    atlas = read_atlas(stand_in(AAL_CODES), {4101: "Seepferdchen"})
    assert (len(atlas.select(["Alzheimer"])), len(atlas.select(["nfl"]))) == (28, 20)


@pytest.mark.parametrize("in_mni", [True, False])
@pytest.mark.parametrize("coded", [True, False])
def test_aal2_takes_the_presets(coded, in_mni):
    labels, names = stand_in(AAL2_CODES), AAL2_CODES.names
    assert (names[2101], names[2832], names[9081]) == ("Frontal_Sup_2_L", "OFClat_R", "Cerebelum_10_L")
    if not coded:
        labels = Volume(np.searchsorted([0, *names], labels.array), GRID.affine)
        names = dict(enumerate(names.values(), start=1))
    if not in_mni:
        labels = Volume(labels.array, GRID.affine + np.eye(4, k=3) * 40)
    atlas = read_atlas(labels, None if in_mni else names)
    chosen = {atlas.names[label] for label in atlas.select(["alzheimer"])}
    assert len(chosen) == 28 and {"OFCmed_L", "Cingulate_Ant_R", "Thalamus_L"} <= chosen


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nname;index\nPons;2.001,0\nVermis;2.002,0",
        'index,name\n"2,001",Pons\n2.002e3,Vermis',
        '# a 2" grid\n2001|Pons\n2 002|Vermis',
    ],
)
def test_name_tables_are_split_and_counted_like_other_tables(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_names(tmp_path / "a.csv", [2001, 2002]) == {2001: "Pons", 2002: "Vermis"}
