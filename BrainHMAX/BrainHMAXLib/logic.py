"""BrainHMAX's settings, and the jobs that they describe."""

from typing import Annotated

from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from brainpatterns.options import FDG_MODEL, TEMPLATES
from brainpatterns.scene.nodes import set_background
from brainpatterns.scene.volumes import put_volume, volume_of
from brainpatterns.ui.jobs import Job, Values
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.ui.parameters import SharedParameters, items_in, path_in, within

_Angle = Annotated[int, Choice([0, 45, 90, 135])]


@parameterNodeWrapper
class BrainHMAXParameters(SharedParameters):
    model: str = FDG_MODEL
    regions: list[str]
    normaliseTo: str
    controlsOnly: bool
    templates: Annotated[int, within(TEMPLATES)] = TEMPLATES.default
    useNetwork: bool
    compareRegions: str

    layer: Annotated[str, Choice(["S1", "C1"])] = "S1"
    band: Annotated[int, WithinRange(1, 8)] = 2
    theta: _Angle = 0
    phi: _Angle = 90
    largerFilter: bool


class BrainHMAXLogic(SharedLogic):
    parameter_class = BrainHMAXParameters
    suffix = model_suffix = ".bphmax"
    model_parameter, study_parameter = "model", "table"
    ready_made, marked_table = FDG_MODEL, "templates"

    def predictor(self) -> Values:
        return {"model": path_in(self.parameters.model)}

    def label_source(self) -> Values:
        return self.cohort()

    def readCard(self) -> Job:
        return self.job("hmax.card", **self.predictor())

    def listRegions(self) -> Job:
        return self.job("hmax.regions", atlas=self.atlas())

    def train(self) -> Job:
        out = self.output()
        training = self._training(self.parameters.controlsOnly)
        return self.job(
            "hmax.train", lambda result: self.parameters.setValue("model", out), out=out, **training
        )

    def evaluate(self, quick: bool = False) -> Job:
        others = items_in(self.parameters.compareRegions)
        return self.study_job(
            "hmax.evaluate", quick, other_regions=others, **self._training(controlsOnly=False)
        )

    def showLayer(self) -> Job:
        given = self.parameters
        scan, title = given.scan, f"{given.layer} band {given.band}, theta {given.theta}, phi {given.phi}"
        choice = {name: given.getValue(name) for name in ("layer", "band", "theta", "phi")}

        def show(result: Values) -> None:
            node = put_volume(self.display.results, "layer", title, result["layer"])
            set_background(scan, node)
            self.display.show_volumes(scan, node, 1.0)

        return self.job(
            "hmax.layer", show, scan=volume_of(scan), choice=choice | {"larger": given.largerFilter}
        )

    def _training(self, controlsOnly: bool) -> Values:
        given = self.parameters
        return {
            "cohort": self.cohort(),
            "label": self.label(),
            "atlas": self.atlas(),
            "reference": path_in(given.reference),
            "settings": {
                **self.shared_settings(),
                "regions": list(given.regions),
                "normalise_to": items_in(given.normaliseTo),
                "controls_only": controlsOnly,
                "templates": given.templates,
                "classifier": "network" if given.useNetwork else "logistic",
                "seed": given.seed,
            },
        }
