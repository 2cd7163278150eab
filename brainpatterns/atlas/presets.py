"""The region lists of Keator et al. (2014), sections 3.2 and 3.3, in AAL's and AAL3's names."""

# Each group gives AAL's names, then those of the regions that replace them in AAL2 and AAL3.
_CINGULATE = ("Cingulum_Ant", "Cingulum_Post", "Cingulate_Ant", "Cingulate_Post")
_CINGULATE_PARTS = ("ACC_sub", "ACC_pre", "ACC_sup")
_NUCLEI = ("AV", "LP", "VA", "VL", "VPL", "IL", "Re", "MDm", "MDl", "LGN", "MGN", "PuI", "PuM", "PuA", "PuL")
_THALAMUS = ("Thalamus", *(f"Thal_{nucleus}" for nucleus in _NUCLEI))
_FRONTAL = ("Frontal_Sup", "Frontal_Mid", "Frontal_Sup_2", "Frontal_Mid_2")
_ORBITAL = ("Frontal_Sup_Orb", "Frontal_Mid_Orb", "OFCmed", "OFCant")
# AAL has no frontal pole: these are its four most anterior regions.
_FRONTAL_POLE = ("Frontal_Sup_Medial", "Frontal_Med_Orb", *_ORBITAL)
# Nor has it an inferior temporal pole: the inferior temporal gyrus runs forward into it.
_LOWER_TEMPORAL_POLE = ("Temporal_Pole_Mid", "Temporal_Inf")
_SHARED = (*_CINGULATE, *_CINGULATE_PARTS, "Hippocampus", "Amygdala", *_LOWER_TEMPORAL_POLE)

PRESETS: dict[str, tuple[str, ...]] = {
    "alzheimer": (
        *_SHARED,
        *_THALAMUS,
        *_FRONTAL,
        *_ORBITAL,
        "Temporal_Mid",
        "Temporal_Pole_Sup",
        "Parietal_Inf",
    ),
    "nfl": (*_SHARED, *_FRONTAL_POLE),
}
