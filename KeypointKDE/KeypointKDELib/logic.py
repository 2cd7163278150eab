"""KeypointKDE's settings, and the jobs that they describe."""

from typing import Annotated

from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from brainpatterns.ui.jobs import Job, Values
from brainpatterns.ui.logic import SharedLogic
from brainpatterns.ui.parameters import SharedParameters, items_in, path_in


@parameterNodeWrapper
class KeypointKDEParameters(SharedParameters):
    database: str
    kept: Annotated[int, WithinRange(1, 100_000)] = 216
    falseDiscoveryRate: Annotated[float, WithinRange(0, 0.99)]
    leavingIds: str
    image: str
    keyFile: str


class KeypointKDELogic(SharedLogic):
    parameter_class = KeypointKDEParameters
    suffix = ".bpkeys"
    marked_table = "keypoints"

    def predictor(self) -> Values:
        given = self.parameters
        settings = {"method": self.method(), "kept": given.kept, "fdr": given.falseDiscoveryRate or None}
        return {
            "database": self._database(),
            "label": self.label(),
            "settings": settings,
            "atlas": self.atlas(),
        }

    def describeDatabase(self) -> Job:
        return self.job("keypoints.describe", database=self._database())

    def build(self) -> Job:
        out = self.output()
        return self.job(
            "keypoints.build",
            lambda result: self.parameters.setValue("database", out),
            out=out,
            cohort=self.cohort(),
            reference=path_in(self.parameters.reference),
        )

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
