"""One item's failure is its own, and a cluster that cannot do the work says so."""

import errno
import os
import sys

import dask
import distributed
import pytest

from brainpatterns import api
from brainpatterns.parallel import cluster as cluster_module
from brainpatterns.parallel import jobs


def local_cluster(workers, processes=False):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    )


@pytest.fixture(autouse=True)
def little_patience():
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        yield


def results(job, count, **where):
    return list(api.Run(**where).map(job, range(count), "Working", lambda item: f"scan{item}"))


@pytest.fixture(params=["here", "processes", "cluster"])
def where(request):
    if request.param == "cluster":
        with local_cluster(1) as cluster:
            yield {"scheduler": cluster.scheduler_address}
    else:
        yield {"workers": 1 if request.param == "here" else 2}


def test_a_timeout_or_a_lack_of_memory_costs_one_item(where):
    errors = {1: TimeoutError(errno.ETIMEDOUT, "Timed out"), 2: TimeoutError(), 3: MemoryError()}

    def job(item, threads):
        if item in errors:
            raise errors[item]
        return item

    first, timed_out, silent, large, last = results(job, 5, **where)
    assert (first, last) == (0, 4)
    assert str(timed_out).startswith("Cannot read scan1: Timed out. Check its disk or network drive")
    assert str(silent).startswith("Cannot read scan2: no answer")
    assert str(large).startswith("scan3 is too large for the memory")


def test_a_fault_in_the_code_is_not_blamed_on_the_user(where):
    with pytest.raises(ZeroDivisionError):
        results(lambda item, threads: 1 / item, 5, **where)


def test_an_item_that_always_kills_its_worker_fails_alone():
    found = results(lambda item, threads: os._exit(1) if item == 2 else item, 9, workers=2)
    assert str(found.pop(2)).startswith("The process working on scan2 was killed")
    assert found == [0, 1, 3, 4, 5, 6, 7, 8]


def test_workers_that_are_always_killed_end_the_run(monkeypatch):
    monkeypatch.setattr(jobs, "_MOST_DEATHS_IN_A_ROW", 1)
    with pytest.raises(api.InputError, match="keep being killed"):
        results(lambda item, threads: os._exit(1), 50, workers=2)


def test_a_cluster_with_no_workers_is_named():
    with local_cluster(0) as cluster, pytest.raises(api.InputError, match="has had no workers"):
        results(max, 2, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda cluster: cluster.scale(0), "has had no workers"),
        (lambda cluster: cluster.close(), "gone away"),
    ],
    ids=["workers", "scheduler"],
)
def test_a_cluster_that_goes_away_midway_is_named(mishap, message):
    with local_cluster(1) as cluster:
        found = api.Run(scheduler=cluster.scheduler_address).map(max, range(50), "Working")
        assert next(found) == 1
        mishap(cluster)
        with pytest.raises(api.InputError, match=message):
            list(found)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("__version__", "0.0", "it has "), ("engine_digest", lambda: "other", "its code differs")],
)
def test_a_cluster_with_another_version_does_no_work(monkeypatch, name, value, cause):
    monkeypatch.setattr(cluster_module, name, value)
    with local_cluster(1) as cluster, pytest.raises(api.InputError, match=f"lacks this version.*{cause}"):
        results(max, 2, scheduler=cluster.scheduler_address)


def test_a_cluster_without_the_package_is_named():
    with dask.config.set({"distributed.comm.timeouts.connect": "30s"}), local_cluster(1, True) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            client.run(lambda: sys.modules.update(brainpatterns=None))
        with pytest.raises(api.InputError, match="lacks this version"):
            results(max, 2, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("address", ["nonsense://127.0.0.1:1", "127.0.0.1:port", 8786])
def test_an_odd_address_of_a_cluster_is_named(address):
    with pytest.raises(api.InputError, match="No Dask scheduler answers"):
        results(max, 2, scheduler=address)
