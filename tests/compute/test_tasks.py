import multiprocessing
import operator
import os
import signal
import threading
import time
import uuid
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sccomp_bayes as scb
from sccomp_bayes._compute.tasks import Workers, checkpoint, progress_bar, single_threaded_blas


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def until_stopped():
    for _ in range(3000):
        checkpoint()
        time.sleep(0.01)
    pytest.fail("the task was not stopped")


def test_results_come_in_order_and_tasks_are_drawn_lazily():
    drawn = []

    def tasks():
        for number in range(50):
            drawn.append(number)
            yield (number,)

    with Workers(2) as workers:
        results = workers.map(operator.neg, tasks())
        assert (next(results), len(drawn)) == (0, 5)
        assert list(workers.map(abs, [(-7,)])) == [7]
        assert list(results) == list(range(-1, -50, -1))


@pytest.mark.parametrize(
    "options", [{"n_jobs": 0}, {"n_jobs": -2}, {"n_jobs": 1.5}, {"n_jobs": True}, {"executor": "dask"}]
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Workers(**options)


def test_the_default_is_the_cores_that_this_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5, 8}, raising=False)
    assert Workers().n_jobs == Workers(-1).n_jobs == 3


def test_a_limit_holds_tasks_back_until_it_is_raised(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5, 8}, raising=False)
    drawn, ahead = [], []
    with Workers() as workers:
        workers.limit_default(1)
        for done in workers.map(abs, (drawn.append(n) or (n,) for n in range(20))):
            ahead.append(len(drawn) - done)
            workers.limit_default([1, 2, 2, 3][min(done, 3)])
    assert ahead[:5] == [1, 1, 2, 2, 7]


@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"n_jobs": -1}, {"executor": ThreadPoolExecutor(2)}])
def test_a_limit_gives_way_to_the_users_choice(monkeypatch, options):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5}, raising=False)
    both_running = threading.Barrier(2, timeout=30)
    with Workers(**options) as workers:
        workers.limit_default(1)
        assert sorted(workers.map(both_running.wait, [(), ()])) == [0, 1]


def test_blas_has_one_thread_inside_and_its_own_number_after():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with Workers():
        if not threads():
            pytest.skip("this BLAS has no threads to set")
    with threadpool_limits(2):
        with Workers() as workers:
            assert list(workers.map(threads, [()])) == [{1}]
        assert threads() == {2}


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_failure_or_ctrl_c_leaves_no_thread(interrupted, request):
    # A process that was started in the background ignores Ctrl-C.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def first():
        time.sleep(0.05)
        if not interrupted:
            raise ZeroDivisionError
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        until_stopped()

    before, start = set(threading.enumerate()), time.monotonic()
    with (
        pytest.raises(KeyboardInterrupt if interrupted else ZeroDivisionError),
        Workers(2) as workers,
        progress_bar("Waiting", 9, "task"),
    ):
        list(workers.map(operator.call, [(first,), *[(until_stopped,)] * 8]))
    assert set(threading.enumerate()) <= before
    assert time.monotonic() - start < 25


def test_the_users_threads_are_stopped_and_stay_usable():
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ZeroDivisionError), Workers(executor=pool) as workers:
            list(workers.map(operator.call, [(operator.truediv, 1, 0), (until_stopped,)]))
        assert pool.submit(checkpoint).result(timeout=5) is None


def test_a_pool_of_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, Workers(executor=pool) as workers:
        shared = workers.share([5, 6, 7])
        assert list(workers.map(operator.getitem, [(shared, 2), (shared, 0)])) == [7, 5]


def test_dask_keeps_equal_tasks_apart_and_passes_errors_on(client):
    for executor in [client, client.get_executor()]:
        with Workers(executor=executor) as workers:
            assert len(set(workers.map(uuid.uuid4, [()] * 6))) == 6
        with pytest.raises(ZeroDivisionError), Workers(executor=executor) as workers:
            list(workers.map(operator.truediv, [(1, 0)] * 9))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_shared_value_reaches_each_dask_worker_once(client):
    def where(value):
        time.sleep(0.1)
        return os.getpid(), value.setdefault("copy", uuid.uuid4())

    with client.as_current(), Workers(executor=client.get_executor(retries=1)) as workers:
        assert workers.n_jobs == 2
        list(workers.map(time.sleep, [(0.05,)] * 4))
        shared = workers.share({"profiles": np.ones(2_000_000)})
        seen = set(workers.map(where, [(shared,)] * 24))
    assert len(seen) == len({pid for pid, _ in seen}) == 2


def test_a_cluster_gives_the_same_effects(client):
    cells = scb.datasets.simulated_cells()
    scb.tl.cell_abundance(cells, "patient", "cell_type")
    scb.tl.cell_type_tree(cells, ["lineage", "cell_type"])
    results = []
    for options in [{"n_jobs": 1}, {"executor": client}]:
        with warnings.catch_warnings(action="ignore", category=scb.ConvergenceWarning):
            scb.tl.dm_regression(cells, "~ disease", model="published", tree=True, n_draws=100, **options)
        results.append(pd.concat([scb.get.effects(cells), scb.get.node_effects(cells)]))
    pd.testing.assert_frame_equal(*results, check_exact=True)


@pytest.mark.parametrize("deaths", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_cluster_gives_the_same_fractions(client, monkeypatch, deaths):
    references = scb.tl.reference_profiles(scb.datasets.simulated_cells(), "cell_type", "patient")
    references = references[references.obs["reference"].isin(references.obs["reference"].unique()[:5])].copy()
    bulk = scb.datasets.simulated_bulk(n_samples=120)
    local = scb.get.fractions(scb.tl.blend(bulk, references, n_jobs=1, copy=True))
    doomed, result_of, results = list(client.run(os.getpid).values())[:deaths], Workers._result, []

    def kill_after_the_first_result(workers, future):
        results.append(result_of(workers, future))
        if doomed:
            os.kill(doomed.pop(), signal.SIGKILL)
        return results[-1]

    monkeypatch.setattr(Workers, "_result", kill_after_the_first_result)
    scb.tl.blend(bulk, references, executor=client.get_executor())
    assert len(results) > 1
    pd.testing.assert_frame_equal(scb.get.fractions(bulk), local, check_exact=True)


def test_work_survives_the_death_of_every_worker_that_holds_the_shared_value(client, request):
    giving_up = threading.Timer(120, client.close)  # Dask would wait for ever if no worker came back
    giving_up.start()
    request.addfinalizer(giving_up.cancel)

    def look_up(value, number):
        time.sleep(0.02)
        return value[number], os.getpid()

    client.wait_for_workers(2)
    killed, results = set(client.run(os.getpid).values()), []
    with Workers(executor=client) as workers:
        shared = workers.share(np.arange(20) ** 2)
        for result in workers.map(look_up, [(shared, number) for number in range(20)]):
            results.append(result)
            for pid in killed if len(results) == 3 else ():
                os.kill(pid, signal.SIGKILL)
    assert [value for value, _ in results] == [number**2 for number in range(20)]
    assert results[-1][1] not in killed


def test_blas_is_set_back_when_the_thread_that_limited_it_leaves_first():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    first, second = single_threaded_blas(), single_threaded_blas()
    with single_threaded_blas():  # loads the libraries
        pass
    original = threadpool_limits(2)
    with threadpool_limits(None):  # lets other threads set the limit
        before = threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        during = other.submit(threads).result()
        other.submit(second.__exit__, None, None, None).result()
        after = threads()
    with original:
        assert (during, after) == ([1] * len(before), before)
