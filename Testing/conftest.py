import os

import numpy as np
import pytest
from hypothesis import settings

from brainpatterns import api
from brainpatterns.demo.phantom import LESION_CENTRE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache and data."""
    os.environ["BRAINPATTERNS_DATA"] = str(tmp_path_factory.mktemp("data"))
    os.environ["BRAINPATTERNS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's simulated cohort. Its folder has a space and another script in its name."""
    return api.write_demo_cohort(tmp_path_factory.mktemp("simulated мозг"))


@pytest.fixture(scope="session")
def cohort(demo):
    return api.read_cohort(demo.table)


@pytest.fixture(scope="session")
def model(demo, private_cache):
    return api.train_hmax(demo.table, "group", demo.atlas)[0]


@pytest.fixture(scope="session")
def database(demo, private_cache):
    return api.build_database(demo.table)[0]


@pytest.fixture(scope="session")
def classifier(database):
    return api.KeypointClassifier(database, "group")


@pytest.fixture(scope="session", params=["model", "classifier"])
def predictor(request):
    """Each module's default method in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def miss():
    """How many millimetres a map's highest point lies from the planted difference."""

    def distance(volume):
        peak = volume.grid.to_world(np.unravel_index(volume.array.argmax(), volume.array.shape))
        return np.linalg.norm(peak - LESION_CENTRE)

    return distance
