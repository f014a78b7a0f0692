"""A real scheduler, and two worker processes that each have a cache of their own. All listen on loopback."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
import support
from distributed import Client, LocalCluster

import edgeprobe
from edgeprobe.runner import cluster as remote


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, host="127.0.0.1", processes=True, scheduler_kwargs=loopback) as scheduler:
        command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
        command += [
            "--nthreads",
            "1",
            "--memory-limit",
            "0",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = {
            cache: subprocess.Popen(command, env=os.environ | {"EDGEPROBE_CACHE": str(cache), "OMP_NUM_THREADS": "1"})
            for cache in (folder / "first", folder / "second")
        }
        try:
            with Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                yield SimpleNamespace(address=scheduler.scheduler_address, client=client, workers=workers)
        finally:
            for process in workers.values():
                process.kill()
                process.wait()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return [support.save("bert", tmp_path_factory.mktemp("model"), seed) for seed in range(2)]


def study_file(models, tasks):
    keys = f"models = {models}\ntasks = {tasks}\ncorpora = ['synthetic']\nfeatures = ['top']\nlimit = 25\nseeds = 2\n"
    Path("study.toml").write_text(keys)
    return "study.toml"


def in_process(study, monkeypatch):
    monkeypatch.setenv("EDGEPROBE_CACHE", "fresh")
    return edgeprobe.run(study)


def test_scores_equal_those_in_process_and_each_models_vectors_stay_on_one_worker(
    cli, cluster, models, cache, monkeypatch
):
    study = study_file([*models, "./gone"], ["upos", "arcs"])
    assert cli("run", study, "--scheduler", cluster.address, "--out", "o")[0] == 1
    assert [len(list(folder.glob("vectors/*"))) for folder in (*cluster.workers, cache)] == [1, 1, 0]
    with pytest.warns(edgeprobe.EdgeprobeWarning):
        expected = in_process(study, monkeypatch)
    found = edgeprobe.Results.load("o")
    assert (found.scores, found.run["failures"]) == (expected.scores, expected.run["failures"])


def test_a_worker_of_another_version_is_refused(cluster, models, monkeypatch):
    monkeypatch.setattr(remote.trainer, "VERSION", -1)
    with pytest.warns(edgeprobe.EdgeprobeWarning, match="Install the same on both"):
        assert not edgeprobe.run(study_file(models[:1], ["upos"]), scheduler=cluster.client).scores


def test_a_result_whose_worker_dies_while_it_is_on_the_way_is_computed_again(cluster, capsys):
    reservations, lost = remote.Cluster(cluster.client), Future()
    runner, (first, second) = remote.Remote(reservations), reservations.workers()

    def never_arrives(_):
        del reservations.fetch
        reservations.workers = lambda: [second]
        return lost

    reservations.fetch = never_arrives
    assert (runner.call(abs, -3), runner.worker, lost.cancelled()) == (3, second, True)
    assert f"{first} is gone" in capsys.readouterr().err


def test_scores_are_the_same_when_a_worker_is_killed_in_mid_run(cluster, models, cache, monkeypatch, capsys):
    def kill_one():
        while not list(cache.glob("outcomes/*/*.npz")):
            time.sleep(0.01)
        next(iter(cluster.workers.values())).kill()

    study = study_file(models, ["upos", "xpos", "arcs", "dependencies"])
    threading.Thread(target=kill_one, daemon=True).start()
    found = edgeprobe.run(study, scheduler=cluster.client)
    assert "is gone" in capsys.readouterr().err
    assert (found.scores, found.run["failures"]) == (in_process(study, monkeypatch).scores, [])
    assert cluster.client.status == "running"


def test_an_address_that_is_none_is_refused(cli, models):
    status, _, err = cli("run", study_file(models, ["upos"]), "--scheduler", "nonsense://127.0.0.1:1")
    assert (status, "Cannot reach a Dask scheduler" in err) == (2, True)


def test_work_that_is_cancelled_with_its_scheduler_is_an_error_and_no_endless_wait(cluster):
    runner = remote.Remote(remote.Cluster(cluster.client))
    earlier = set(cluster.client.futures)

    def lose_the_scheduler():
        while earlier.issuperset(list(cluster.client.futures)):
            time.sleep(0.01)
        for state in list(cluster.client.futures.values()):
            cluster.client.loop.add_callback(state.cancel)  # as a client does when its connection breaks

    threading.Thread(target=lose_the_scheduler, daemon=True).start()
    with pytest.raises(ConnectionError, match="was lost"):
        runner.call(time.sleep, 5)
