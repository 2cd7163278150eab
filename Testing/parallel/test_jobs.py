import os
import shutil
import time

import distributed
import numpy as np
import psutil
import pytest

from brainpatterns import api
from brainpatterns.parallel import cache
from brainpatterns.preprocess.measuring import measure


def dying_once(measurer, marker):
    """A measurer whose first process to reach the third scan is killed."""

    class Dying:
        key = measurer.key

        def measure(self, source, reading, threads):
            if "sim003" in source.name and not marker.exists():
                marker.touch()
                os._exit(1)
            return measurer.measure(source, reading, threads)

    return Dying()


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local:
        yield local.scheduler_address


def test_results_are_the_same_on_a_cluster_even_if_a_worker_is_killed(predictor, cohort, cluster, tmp_path):
    files = cohort.files[:6]
    alone = list(measure(predictor.measurer, files, api.Run(workers=1, cache=False)))
    np.testing.assert_equal(
        list(measure(predictor.measurer, files[:2], api.Run(workers=2, cache=False))), alone[:2]
    )
    for name, where in {"local": {"workers": 2}, "dask": {"scheduler": cluster}}.items():
        measurer = dying_once(predictor.measurer, tmp_path / name)
        np.testing.assert_equal(list(measure(measurer, files, api.Run(cache=False, **where))), alone)
        assert (tmp_path / name).exists()


def test_cancelling_leaves_no_worker(tmp_path):
    def sleep(item, threads):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(60)

    def cancel(stage, done, total):
        if any(tmp_path.iterdir()):
            raise api.Cancelled

    with pytest.raises(api.Cancelled):
        list(api.Run(workers=2, progress=cancel).map(sleep, range(8), "Sleeping"))
    assert not {int(file.name) for file in tmp_path.iterdir()} & set(psutil.pids())


class Counting:
    def __init__(self, key):
        self.key, self.seen = key, []

    def measure(self, source, reading, threads):
        self.seen.append(source.name)
        return {"size": np.array(source.stat().st_size)}


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAINPATTERNS_CACHE", str(tmp_path / "cache"))


def test_the_cache_goes_by_content_and_settings(own_cache, tmp_path):
    first, second, run = tmp_path / "a.nii", tmp_path / "b.nii", api.Run(workers=1)
    first.write_text("one")
    shutil.copy(first, second)
    measurer, other = Counting("settings"), Counting("other settings")
    list(measure(measurer, [first, second, first], run))
    assert measurer.seen == ["a.nii"]
    stamp = first.stat()
    first.write_text("two")
    os.utime(first, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    list(measure(measurer, [first], run))
    list(measure(measurer, [first], run, transform=np.eye(4)))
    list(measure(other, [first], run))
    assert (len(measurer.seen), len(other.seen)) == (3, 1)


def test_scans_that_were_trained_on_are_predicted_from_the_cache_with_no_workers(
    own_cache, cohort, monkeypatch
):
    few = cohort.subset(range(12))
    model = api.train_hmax(few, "group", run=api.Run(workers=1))[0]
    fresh = list(measure(model.measurer, few.files, api.Run(workers=1, cache=False)))
    monkeypatch.setattr(type(model.measurer), "measure", pytest.fail)
    monkeypatch.setattr("brainpatterns.parallel.jobs.on_processes", pytest.fail)
    np.testing.assert_equal(list(measure(model.measurer, few.files, api.Run(workers=2))), fresh)
    assert api.train_hmax(few, "group", run=api.Run(workers=2))[0].record == model.record


def test_a_change_to_any_of_the_engines_files_is_a_new_key_but_line_endings_are_not(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "parallel" / "cache.py"))
    (tmp_path / "any").mkdir()
    keys = []
    for code in (b"a = 1\n", b"a = 1\r\n", b"a = 2\n"):
        (tmp_path / "any" / "file.py").write_bytes(code)
        keys.append(cache.engine_digest.__wrapped__())
    assert keys[0] == keys[1] != keys[2]


def test_an_entry_that_is_damaged_anywhere_is_computed_again(own_cache, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    cache.cached("other", lambda: {"a": np.array(1)})
    (other,) = cache.cache_folder().iterdir()
    cache.cached("key", lambda: {"a": np.arange(3), "b": np.array("text")})
    (entry,) = set(cache.cache_folder().iterdir()) - {other}
    good = entry.read_bytes()
    flipped = [good[:n] + bytes([good[n] ^ 1 << n % 8]) + good[n + 1 :] for n in range(len(good))]
    for damaged in (b"", good[:200], bytes(len(good)), other.read_bytes(), *flipped):
        entry.write_bytes(damaged)
        assert cache.cached("key", lambda: {"new": np.array(7)}) == {"new": 7}
    assert cache.cached("key", pytest.fail) == {"new": 7}


def test_trimming_drops_the_least_recently_used_and_nothing_else(own_cache):
    for key in "abc":
        cache.cached(key, lambda: {"a": np.zeros(1000)})
    for entry in cache.cache_folder().iterdir():
        os.utime(entry, (0, 0))
    (cache.cache_folder() / "mine.npz").touch()
    cache.cached("a", pytest.fail)
    assert 8000 < cache.trim(9000) < 9000
    cache.cached("a", pytest.fail)
    assert cache.trim(0) == 0
    assert [file.name for file in cache.cache_folder().iterdir()] == ["mine.npz"]
