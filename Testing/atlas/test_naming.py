import pytest

from brainpatterns.atlas import aal
from brainpatterns.atlas.naming import lobe_of, readable, side_and_stem


@pytest.mark.parametrize(
    ("name", "words", "lobe"),
    [
        ("Angular_L", "Left angular gyrus", "Parietal_lobe_L"),
        ("Precuneus_R", "Right precuneus", "Parietal_lobe_R"),
        ("Cuneus_R", "Right cuneus", "Occipital_lobe_R"),
        ("Cingulate_Post_L", "Left posterior cingulate", "Cingulate_cortex_L"),
        ("Frontal_Mid_2_R", "Right middle frontal gyrus", "Frontal_lobe_R"),
        ("Cerebelum_4_5_L", "Left cerebellum, lobules 4 and 5", "Cerebellum_L"),
        ("Vermis_10", "Vermis, lobule 10", "Vermis"),
        ("Thal_VPL_L", "Left thalamus, VPL nucleus", "Deep_nuclei_L"),
        ("Raphe_D", "Dorsal raphe nucleus", ""),
        ("Right-Hippocampus", "Right hippocampus", "Temporal_lobe_R"),
        ("ctx-lh-precuneus", "Left precuneus", "Parietal_lobe_L"),
        ("Lateral ventricle temporal horn L", "Left lateral ventricle temporal horn", ""),
        ("Region 7", "Region 7", ""),
    ],
)
def test_a_name_tells_its_side_and_lobe(name, words, lobe):
    assert (readable(name), lobe_of(name)) == (words, lobe)


@pytest.mark.parametrize("numbering", aal.NUMBERINGS)
def test_every_aal_region_has_words_of_its_own_on_its_own_side(numbering):
    assert len({*map(readable, numbering.names.values())}) == len(numbering.names)
    for label, name in numbering.names.items():
        x = numbering.centres[label][0]
        assert side_and_stem(name)[0] == ("left" if x < 0 else "right" if x else "")
        assert "_" not in readable(name) and (lobe_of(name) or numbering.scheme == "AAL3")
