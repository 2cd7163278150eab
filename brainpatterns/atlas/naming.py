"""What a region's name says: its side, its lobe, and how to put it to a reader."""

import re

ELSEWHERE = "elsewhere"  # the row for whatever lies far from every region
_SIDED = re.compile(
    r"(?:ctx[ _-])?(?P<before>left|right|lh|rh|l|r)[ _-]+(?P<rest>.+)"
    r"|(?P<stem>.+?)[ _-]+(?P<after>left|right|l|r)",
    re.IGNORECASE,
)
# The first pattern that is found in a name decides, so the precuneus is not taken for the cuneus.
_LOBES = {
    "": "ventric|horn|white|^wm",
    "Cerebellum": "cerebel",
    "Vermis": "vermis",
    "Cingulate_cortex": "cingul|^acc_",
    "Insula": "insula",
    "Frontal_lobe": "frontal|precentral|paracentral|rolandic|supp_motor|olfactory|rectus|^ofc|^pars",
    "Parietal_lobe": "parietal|postcentral|supramarginal|angular|precuneus",
    "Temporal_lobe": "temporal|heschl|fusiform|hippocamp|amygdala|entorhinal",
    "Occipital_lobe": "occipital|calcarine|cuneus|lingual",
    "Deep_nuclei": "caudate|putamen|pallid|^thal|accumbens|^n_acc",
}
_AAL = """
Precentral: precentral gyrus; Frontal_Sup: superior frontal gyrus; Frontal_Mid: middle frontal gyrus;
Frontal_Sup_Orb: orbital superior frontal gyrus; Frontal_Mid_Orb: orbital middle frontal gyrus;
Frontal_Inf_Oper: opercular inferior frontal gyrus; Frontal_Inf_Tri: triangular inferior frontal gyrus;
Frontal_Inf_Orb: orbital inferior frontal gyrus; Rolandic_Oper: Rolandic operculum;
Supp_Motor_Area: supplementary motor area; Olfactory: olfactory cortex; Rectus: gyrus rectus;
Frontal_Sup_Medial: medial superior frontal gyrus; Frontal_Med_Orb: medial orbitofrontal cortex;
Cingulum_Ant: anterior cingulate; Cingulum_Mid: middle cingulate; Cingulum_Post: posterior cingulate;
ParaHippocampal: parahippocampal gyrus; Calcarine: calcarine cortex; Lingual: lingual gyrus;
Occipital_Sup: superior occipital gyrus; Occipital_Mid: middle occipital gyrus;
Occipital_Inf: inferior occipital gyrus; Fusiform: fusiform gyrus; Postcentral: postcentral gyrus;
Parietal_Sup: superior parietal lobule; Parietal_Inf: inferior parietal lobule;
SupraMarginal: supramarginal gyrus; Angular: angular gyrus; Caudate: caudate nucleus; Heschl: Heschl's gyrus;
Temporal_Sup: superior temporal gyrus; Temporal_Mid: middle temporal gyrus;
Temporal_Inf: inferior temporal gyrus; Temporal_Pole_Sup: superior temporal pole;
Temporal_Pole_Mid: middle temporal pole; OFCmed: medial orbital gyrus; OFCant: anterior orbital gyrus;
OFCpost: posterior orbital gyrus; OFClat: lateral orbital gyrus; ACC_sub: subgenual anterior cingulate;
ACC_pre: pregenual anterior cingulate; ACC_sup: supracallosal anterior cingulate; N_Acc: nucleus accumbens;
VTA: ventral tegmental area; SN_pc: compact substantia nigra; SN_pr: reticular substantia nigra;
Red_N: red nucleus; LC: locus coeruleus; Raphe_D: dorsal raphe nucleus; Raphe_M: median raphe nucleus
"""
_WORDS = dict(entry.strip().split(": ") for entry in _AAL.split(";")) | {
    ELSEWHERE: "outside the named regions"
}
_RESPELT = {
    r"^Cingulate_(?=Ant|Mid|Post)": "Cingulum_",
    r"^(Frontal_\w+)_2$": r"\1",
    r"^Cerebell?um_Crus(\d)$": r"cerebellum, crus \1",
    r"^(Vermis|Cerebell?um)_(\d+)_(\d+)$": r"\1, lobules \2 and \3",
    r"^(Vermis|Cerebell?um)_(\d+b?)$": r"\1, lobule \2",
    r"^Cerebelum": "cerebellum",
    r"^(Upper|Lower)_(Back|Middle|Front)$": r"\1 \2 block",
    r"^Thal_(\w+)$": r"thalamus, \1 nucleus",
}


def side_and_stem(name: str) -> tuple[str, str]:
    """The side is "left", "right" or "", and the stem is what a region shares with its mirror image."""
    if not (found := _SIDED.fullmatch(name)):
        return "", name
    side = found["before"] or found["after"]
    return "left" if side[0] in "lL" else "right", found["rest"] or found["stem"]


def lobe_of(name: str) -> str:
    """Named as a region is, such as "Parietal_lobe_L". Empty if the name does not tell."""
    side, stem = side_and_stem(name)
    lobe = next((lobe for lobe, words in _LOBES.items() if re.search(words, stem, re.IGNORECASE)), "")
    return f"{lobe}_{side[0].upper()}" if lobe and side else lobe


def readable(name: str) -> str:
    """Such as "Left angular gyrus" for "Angular_L". A name in other words than AAL's keeps them."""
    side, stem = side_and_stem(name)
    for pattern, replacement in _RESPELT.items():
        stem = re.sub(pattern, replacement, stem)
    words = _WORDS.get(stem) or re.sub(
        r"\b[A-Z][a-z]+\b", lambda word: word[0].lower(), stem.replace("_", " ")
    )
    words = f"{side} {words}".strip()
    return words[:1].upper() + words[1:]
