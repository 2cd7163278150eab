"""Rebuild the ready-made models and their mean brains in brainpatterns/builtin, and print their cards.

docs/ready-made.md says what the data are. It takes about five minutes on two cores.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import age_model
import fdg_model
import numpy as np

from brainpatterns import api, options
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.builtin import located
from brainpatterns.model.model import Model

_IXI = "the IXI dataset (brain-development.org/ixi-dataset, CC BY-SA 3.0)"
_AGE_CREDIT = (
    f"Made from {_IXI}, and from OpenNeuro ds002748 (Bezmaternykh et al.), OMEGA (ds000247) and AOMIC-PIOP2 "
    "(all CC0)."
)
_FDG_CREDIT = (
    f"The anatomy is from {_IXI}. The real scans are those of Oliveira et al., Physics in Medicine & Biology "
    "2024, doi:10.1088/1361-6560/ad0ddd, and the model holds nothing of them but its calibration."
)


def _save(model: Model, name: str, template: str, credit: str) -> None:
    card = replace(model.card, about=model.card.about | {"Credit": credit, "Licence": "CC BY-SA 3.0"})
    # How the training table's column was read is nothing to those who use the model.
    replace(model, card=card, label=replace(model.label, description="")).save(located(name))
    assert model.reference is not None
    mean = model.reference.target.mean
    api.write_volume(Volume(np.round(1000 * mean.array).astype(np.int16), mean.affine), located(template))
    print(f"{name}\n{card}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of t1_mni.csv and t1_other.csv")
    parser.add_argument("clinical", type=Path, metavar="TABLE", help="of the clinical FDG scans")
    parser.add_argument("--only", choices=(options.T1_MODEL, options.FDG_MODEL))
    given = parser.parse_args()
    t1 = api.read_cohort(given.data / "t1_mni.csv")
    if given.only != options.T1_MODEL:
        fdg = fdg_model.built(t1, api.read_cohort(given.clinical))
        _save(fdg, options.FDG_MODEL, options.FDG_TEMPLATE, _FDG_CREDIT)
    if given.only != options.FDG_MODEL:
        age = age_model.built(t1, api.read_cohort(given.data / "t1_other.csv"))
        _save(age, options.T1_MODEL, options.T1_TEMPLATE, _AGE_CREDIT)
