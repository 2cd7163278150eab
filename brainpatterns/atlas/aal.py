"""The AAL atlas's region names, and recognising it from where its regions lie.

AAL is by Tzourio-Mazoyer et al. (2002), AAL2 by Rolls et al. (2015), and AAL3 by Rolls et al. (2020).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from brainpatterns.geometry.volume import Volume

# In label order: name, SPM's code, and the rough centre in MNI millimetres. An entry off the
# midline stands for two regions, left then right.
_AAL = """
Precentral 2001 40 -8 50, Frontal_Sup 2101 20 32 42, Frontal_Sup_Orb 2111 18 46 -15,
Frontal_Mid 2201 36 32 33, Frontal_Mid_Orb 2211 32 50 -12, Frontal_Inf_Oper 2301 49 13 19,
Frontal_Inf_Tri 2311 48 29 13, Frontal_Inf_Orb 2321 39 30 -13, Rolandic_Oper 2331 50 -9 13,
Supp_Motor_Area 2401 7 1 60, Olfactory 2501 9 14 -13, Frontal_Sup_Medial 2601 7 49 29,
Frontal_Med_Orb 2611 7 51 -9, Rectus 2701 7 35 -20, Insula 3001 37 5 1, Cingulum_Ant 4001 6 35 13,
Cingulum_Mid 4011 7 -13 39, Cingulum_Post 4021 6 -44 22, Hippocampus 4101 27 -21 -11,
ParaHippocampal 4111 23 -17 -22, Amygdala 4201 25 -1 -19, Calcarine 5001 12 -77 7, Cuneus 5011 10 -81 26,
Lingual 5021 15 -69 -6, Occipital_Sup 5101 20 -84 28, Occipital_Mid 5201 35 -82 16,
Occipital_Inf 5301 37 -81 -9, Fusiform 5401 33 -41 -22, Postcentral 6001 42 -25 49,
Parietal_Sup 6101 25 -61 59, Parietal_Inf 6201 45 -47 47, SupraMarginal 6211 57 -34 31,
Angular 6221 45 -62 36, Precuneus 6301 9 -57 45, Paracentral_Lobule 6401 8 -30 68, Caudate 7001 13 10 8,
Putamen 7011 26 3 1, Pallidum 7021 19 -1 -1, Thalamus 7101 12 -19 7, Heschl 8101 44 -19 9,
Temporal_Sup 8111 56 -23 6, Temporal_Pole_Sup 8121 44 14 -20, Temporal_Mid 8201 57 -37 -3,
Temporal_Pole_Mid 8211 40 13 -34, Temporal_Inf 8301 52 -31 -24, Cerebelum_Crus1 9001 37 -68 -31,
Cerebelum_Crus2 9011 30 -72 -40, Cerebelum_3 9021 11 -37 -20, Cerebelum_4_5 9031 16 -44 -19,
Cerebelum_6 9041 24 -60 -24, Cerebelum_7b 9051 33 -63 -48, Cerebelum_8 9061 25 -57 -50,
Cerebelum_9 9071 10 -50 -47, Cerebelum_10 9081 24 -35 -43, Vermis_1_2 9100 0 -40 -21,
Vermis_3 9110 0 -41 -13, Vermis_4_5 9120 0 -54 -7, Vermis_6 9130 0 -68 -16, Vermis_7 9140 0 -73 -26,
Vermis_8 9150 0 -66 -35, Vermis_9 9160 0 -56 -36, Vermis_10 9170 0 -47 -33
"""
_AAL3 = """
Precentral 40 -8 50, Frontal_Sup_2 21 35 36, Frontal_Mid_2 37 33 30, Frontal_Inf_Oper 49 13 19,
Frontal_Inf_Tri 48 29 13, Frontal_Inf_Orb_2 44 32 -8, Rolandic_Oper 50 -9 13, Supp_Motor_Area 7 1 60,
Olfactory 9 14 -12, Frontal_Sup_Medial 7 49 29, Frontal_Med_Orb 7 51 -9, Rectus 7 35 -20, OFCmed 15 36 -21,
OFCant 27 48 -16, OFCpost 31 24 -19, OFClat 45 38 -16, Insula 37 5 1, Cingulate_Ant 6 35 14,
Cingulate_Mid 7 -13 39, Cingulate_Post 6 -44 22, Hippocampus 27 -21 -11, ParaHippocampal 23 -17 -22,
Amygdala 25 -1 -19, Calcarine 12 -77 7, Cuneus 10 -81 26, Lingual 15 -69 -6, Occipital_Sup 20 -84 28,
Occipital_Mid 35 -81 16, Occipital_Inf 37 -81 -9, Fusiform 33 -41 -22, Postcentral 42 -25 49,
Parietal_Sup 25 -61 59, Parietal_Inf 45 -47 47, SupraMarginal 57 -34 31, Angular 45 -62 36,
Precuneus 9 -57 45, Paracentral_Lobule 8 -30 68, Caudate 14 10 11, Putamen 26 3 1, Pallidum 19 -1 -1,
Thalamus 12 -19 7, Heschl 44 -19 9, Temporal_Sup 56 -23 6, Temporal_Pole_Sup 44 14 -20,
Temporal_Mid 57 -37 -3, Temporal_Pole_Mid 40 13 -34, Temporal_Inf 52 -31 -24, Cerebellum_Crus1 37 -68 -31,
Cerebellum_Crus2 30 -72 -40, Cerebellum_3 11 -37 -20, Cerebellum_4_5 16 -44 -19, Cerebellum_6 24 -60 -24,
Cerebellum_7b 33 -63 -48, Cerebellum_8 25 -57 -50, Cerebellum_9 10 -50 -47, Cerebellum_10 24 -35 -43,
Vermis_1_2 0 -40 -21, Vermis_3 0 -41 -13, Vermis_4_5 0 -54 -7, Vermis_6 0 -68 -16, Vermis_7 0 -73 -26,
Vermis_8 0 -66 -35, Vermis_9 0 -56 -36, Vermis_10 0 -47 -33, Thal_AV 6 -6 9, Thal_LP 9 -16 16,
Thal_VA 10 -5 4, Thal_VL 13 -12 8, Thal_VPL 17 -21 6, Thal_IL 10 -18 0, Thal_Re 6 -10 -4, Thal_MDm 4 -15 5,
Thal_MDl 7 -14 6, Thal_LGN 22 -25 -4, Thal_MGN 15 -25 -5, Thal_PuI 17 -29 1, Thal_PuM 13 -28 7,
Thal_PuA 12 -22 8, Thal_PuL 17 -24 12, ACC_sub 5 31 -5, ACC_pre 7 43 10, ACC_sup 6 26 22, N_Acc 9 12 -7,
VTA 4 -20 -17, SN_pc 9 -19 -15, SN_pr 10 -15 -14, Red_N 5 -20 -11, LC 5 -35 -27, Raphe_D 0 -27 -10,
Raphe_M 0 -30 -22
"""

# Fewer regions than this can be brought onto any others by some affine transform.
_FEWEST_FOR_FIT = 10
_FEWEST_WHOLE = 6


@dataclass(frozen=True, eq=False)
class Numbering:
    """One way of numbering AAL's regions."""

    scheme: str
    names: dict[int, str]
    centres: dict[int, tuple[int, int, int]]


def _numbering(scheme: str, table: str, coded: bool = False) -> Numbering:
    names: dict[int, str] = {}
    centres = {}
    for name, *numbers in map(str.split, table.split(",")):
        x, y, z = map(int, numbers[-3:])
        first = int(numbers[0]) if coded else len(names) + 1
        for label, (suffix, side) in enumerate([("_L", -1), ("_R", 1)] if x else [("", 0)], start=first):
            names[label] = name + suffix
            centres[label] = (side * x, y, z)
    return Numbering(scheme, names, centres)


def _aal2(labels: Iterable[int]) -> Numbering:
    """AAL2's regions are AAL3's first 120, with the cerebellum still spelt as in AAL."""
    firsts = dict(zip(labels, AAL3.names, strict=False))
    names = {label: AAL3.names[n].replace("Cerebellum", "Cerebelum") for label, n in firsts.items()}
    return Numbering("AAL2", names, {label: AAL3.centres[n] for label, n in firsts.items()})


AAL, AAL_CODES, AAL3 = _numbering("AAL", _AAL), _numbering("AAL", _AAL, coded=True), _numbering("AAL3", _AAL3)
# AAL2 gives up the orbital parts of the superior and middle frontal gyri for four orbital gyri.
_ORBITAL_GYRI = {2801, 2802, 2811, 2812, 2821, 2822, 2831, 2832}
AAL2_CODES = _aal2(sorted(AAL_CODES.names.keys() - {2111, 2112, 2211, 2212} | _ORBITAL_GYRI))
# Numbered from 1, AAL2 lies where AAL3 does, so only its table tells it apart.
NUMBERINGS = (AAL, AAL_CODES, AAL3, AAL2_CODES, _aal2(range(1, 121)))


def region_centres(labels: Volume) -> dict[int, np.ndarray]:
    """The centre of mass of each label present, in millimetres."""
    flat = labels.array.ravel(order="F")  # as files store it
    used = np.flatnonzero(flat != 0)
    present, counts = np.unique(flat[used], return_counts=True)
    region, voxels = np.searchsorted(present, flat[used]), np.unravel_index(used, labels.array.shape, "F")
    centres = np.stack([np.bincount(region, axis) / counts for axis in voxels], axis=1)
    return dict(zip(present.tolist(), labels.grid.to_world(centres), strict=True))


def recognise(labels: Volume, centres: Mapping[int, np.ndarray]) -> Numbering | None:
    """The numbering under which these regions lie where AAL's do in MNI space, if there is one."""
    if list(centres) == [1]:
        return None  # any mask
    # Cropping moves the centres of the regions that it cuts, so go by the others if there are enough.
    cut = {int(n) for axis in range(3) for n in np.unique(np.moveaxis(labels.array, axis, 0)[[0, -1]])}
    whole = [label for label in centres if label not in cut]
    witnesses = whole if len(whole) >= _FEWEST_WHOLE else list(centres)
    found = np.array([centres[label] for label in witnesses])
    for numbering in NUMBERINGS:
        if centres.keys() <= numbering.centres.keys():
            expected = np.array([numbering.centres[label] for label in witnesses])
            if _agree(found, expected):
                return numbering
    return None


def misnames(names: Mapping[int, str], centres: Mapping[int, np.ndarray]) -> bool:
    """Whether `names` is an AAL table while the regions are not arranged as AAL's, in any space."""
    for numbering in NUMBERINGS:
        shared = [label for label in centres if label in names and names[label] == numbering.names.get(label)]
        if len(shared) >= max(_FEWEST_FOR_FIT, len(centres.keys() & names.keys()) / 2):
            found = np.array([[*centres[label], 1] for label in shared])
            expected = np.array([numbering.centres[label] for label in shared])
            transform = np.linalg.lstsq(found, expected)[0]
            return np.linalg.det(transform[:3]) <= 0 or not _agree(found @ transform, expected)
    return False


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    # Masking or editing an atlas moves some centres, so a minority may be far off.
    distance = np.linalg.norm(found - expected, axis=1)
    wrong = (distance > 25) | (found[:, 0] * expected[:, 0] < 0)
    return bool(np.median(distance) <= 7 and wrong.mean() <= 0.15)
