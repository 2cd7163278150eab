"""KeypointKDE's settings, and the jobs that they describe."""

from typing import Annotated

from slicer.parameterNodeWrapper import parameterNodeWrapper

from brainpatterns.options import FDR, KEPT, T1_MODEL
from brainpatterns.ui.jobs import Job, Values
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.ui.parameters import SharedParameters, items_in, path_in, within


@parameterNodeWrapper
class KeypointKDEParameters(SharedParameters):
    database: str = T1_MODEL
    kept: Annotated[int, within(KEPT)] = KEPT.default
    falseDiscoveryRate: Annotated[float, within(FDR)]
    columns: str
    modelFile: str
    leavingIds: str
    image: str
    keyFile: str


class KeypointKDELogic(SharedLogic):
    parameter_class = KeypointKDEParameters
    suffix, model_suffix = ".bpkeys", ".bpkde"
    model_parameter = study_parameter = "database"
    ready_made, marked_table = T1_MODEL, "keypoints"

    def predictor(self) -> Values:
        given = self.parameters
        settings = self.shared_settings() | {"kept": given.kept, "fdr": given.falseDiscoveryRate or None}
        return {
            "database": self._database(),
            "label": self.label(),
            "settings": settings,
            "atlas": self.atlas(),
        }

    def label_source(self) -> Values:
        return {"database": self._database()}

    def readSummary(self) -> Job:
        return self.job("keypoints.summary", database=self._database())

    def build(self) -> Job:
        out = self.output()
        return self.job(
            "keypoints.build",
            lambda result: self.parameters.setValue("database", out),
            out=out,
            cohort=self.cohort(),
            columns=items_in(self.parameters.columns),
            reference=path_in(self.parameters.reference),
        )

    def train(self) -> Job:
        return self.job("keypoints.train", out=self.modelFile(), predictor=self.predictor())

    def modelFile(self) -> str | None:
        return path_in(self.parameters.modelFile, self.model_suffix)

    def addSubjects(self) -> Job:
        return self.job("keypoints.add", database=self._database(), cohort=self.cohort())

    def removeSubjects(self) -> Job:
        return self.job(
            "keypoints.remove", database=self._database(), ids=items_in(self.parameters.leavingIds)
        )

    def evaluate(self, quick: bool = False) -> Job:
        return self.study_job("keypoints.evaluate", quick, cohort=self.cohort(), predictor=self.predictor())

    def extract(self) -> Job:
        return self.job("keypoints.extract", image=path_in(self.parameters.image), out=self.keyFile())

    def keyFile(self) -> str | None:
        return path_in(self.parameters.keyFile, ".key")

    def _database(self) -> str | None:
        return path_in(self.parameters.database)
