"""`solve(client=...)`, on two workers in this process that are reached over 127.0.0.1."""

import asyncio
import gc
import pickle
import signal
import threading
import time
from contextlib import contextmanager
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import kernelopt as ko
from kernelopt.kernels import Gram
from kernelopt.kernels.cluster import replicas, session
from kernelopt.kernels.cluster.session import on_cluster
from kernelopt.kernels.operators.factor import empty_factor, normal_matrix, random_cholesky
from kernelopt.kernels.predictor import afresh
from kernelopt.kernels.span import Span

distributed = pytest.importorskip("distributed")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1100, 3))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * RANDOM.normal(size=len(X))
KERNEL = ko.RBF(gamma=0.2)
K = np.exp(-0.2 * cdist(X, X, "sqeuclidean"))


@contextmanager
def started(workers):
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with started(2) as client:
        yield client


def executed(client):
    return np.array([worker.state.executed_count for worker in client.cluster.workers.values()])


def becomes_idle(client, running=0):
    """Whether the cluster soon has no task and no result, but for some that are running."""
    cluster = client.cluster
    for _ in range(500):
        states = [worker.state for worker in cluster.workers.values()]
        if not (
            cluster.scheduler.tasks or any(s.ready or s.executing_count > running for s in states)
        ):
            return True
        time.sleep(0.01)
    return False


@pytest.fixture
def in_a_pass(monkeypatch):
    """Call a function on a worker, before each block of a pass."""

    def install(function):
        tiles = replicas.Replica.tiles

        def spied(self, *arguments):
            if len(arguments) == 3:
                function()
            return tiles(self, *arguments)

        monkeypatch.setattr(replicas.Replica, "tiles", spied)

    return install


@settings(max_examples=6)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([np.asarray, sparse.csr_array]))
def test_a_product_is_that_of_the_matrix(client, seed, is_square, store):
    random, before = np.random.default_rng(seed), executed(client)
    coef = random.normal(size=(1050, *[2] * (seed % 2)))
    coef[:9] = 0
    columns = random.permutation(len(X))[:1050]
    rows = columns if is_square else random.integers(len(X), size=1300)
    with on_cluster(client):
        gram = Gram(KERNEL, store(X))
        if is_square:
            found = gram.times(coef, rows, columns)
        else:
            found = gram.take(rows[::-1]).times(coef, np.arange(1300)[::-1], columns)
    assert_allclose(found, K[np.ix_(rows, columns)] @ coef, atol=1e-12)
    assert (executed(client) > before).all()


def test_the_bound_on_rounding_holds_across_blocks(client):
    far, before = 100 * np.arange(1100.0)[:, None], executed(client)
    coef = np.r_[np.full(550, 0.1), np.full(550, -0.1 + 1e-9)]
    with on_cluster(client):
        values, bound = afresh(Span(ko.RBF() + 1, far), coef, None)
    for i in (0, -1):
        assert abs(Fraction(values[i]) - Fraction(coef[i]) - sum(map(Fraction, coef))) <= bound[i]
    assert (executed(client) > before).all()


def test_a_factor_on_the_workers_is_the_one_made_here(client):
    gram, h = Gram(ko.RBF(), X), np.linspace(0, 1, len(X))
    F, pivots = random_cholesky(gram, 150)
    with on_cluster(client):
        G, theirs = random_cholesky(gram, 150, start=empty_factor(gram))
        assert not isinstance(G, np.ndarray) and np.array_equal(pivots, theirs)
        assert_allclose(G[:, 20:140], F[:, 20:140], atol=1e-9)
        assert_allclose(G[np.array([3, 549, 550])], F[[3, 549, 550]], atol=1e-9)
        assert_allclose(G @ (G.T @ h), F @ (F.T @ h), atol=1e-8)
        assert_allclose(normal_matrix(G, h), F.T * h @ F, atol=1e-8)


def test_ridge_is_the_linear_systems_answer_and_its_points_are_sent_once(client, monkeypatch):
    sent, parcel = [], session.Session.parcel

    def spied(self, content):
        sent.append(len(content) if getattr(content, "shape", ())[1:] == (3,) else 0)
        return parcel(self, content)

    monkeypatch.setattr(session.Session, "parcel", spied)
    model = ko.Ridge(X, Y, kernel=KERNEL, intercept="none")
    for solution, penalty in zip(
        model.path(penalty=[100, 50], client=client), [100, 50], strict=True
    ):
        assert solution.solver == "Newton" and solution.certificate.ok
        assert_allclose(
            solution.predict(X), K @ np.linalg.solve(K + penalty * np.eye(len(X)), Y), atol=1e-7
        )
    assert sum(sent) == len(X) and becomes_idle(client)


def test_an_edited_program_has_the_same_answer(client):
    model = ko.Logistic(X, Y > 0, kernel=KERNEL, C=0.01)
    program = model.primal.subject_to(fair=cp.mean(model.f(X[:50])) >= 1)
    found, local = program.solve(client=client), program.solve()
    assert found.price("fair") > 0
    assert_allclose(found.decision_function(X), local.decision_function(X), atol=1e-6)


def test_a_solution_keeps_no_client(client, tmp_path):
    before = executed(client)
    with distributed.Client(client.cluster, set_as_default=False) as own:
        solution = ko.SVM(X, RANDOM.random(len(X)) > 0.5, kernel=KERNEL, C=0.1).solve(client=own)
    assert (executed(client) > before).all()
    seen, queue = set(), [solution]
    while queue:
        if id(item := queue.pop()) not in seen and not isinstance(item, type | type(np)):
            seen.add(id(item))
            assert not type(item).__module__.startswith(("distributed", session.__name__))
            is_function = isinstance(item, type(executed))  # whose globals lead everywhere
            queue += list(item.__closure__ or ()) if is_function else gc.get_referents(item)
    ko.save(solution, tmp_path / "file")
    assert b"distributed" not in pickle.dumps(solution)
    assert ko.load(tmp_path / "file").certificate.ok


@pytest.mark.parametrize("workers", [2, 1])
def test_a_lost_worker_changes_nothing(in_a_pass, workers):
    model, blocks = ko.Ridge(X, Y, kernel=KERNEL, penalty=100), []
    with started(workers) as client:

        async def close(worker):
            await worker.close(executor_wait=False)
            while len(client.cluster.scheduler.workers) == workers:
                await asyncio.sleep(0.01)
            if workers == 1:
                client.cluster.scale(2)

        def lose_a_worker():
            blocks.append(worker := distributed.get_worker())
            if len(blocks) == 2:  # it hands over neither its task nor its rows of the factor
                worker.loop.add_callback(close, worker)
                while worker.status.name == "running":
                    time.sleep(0.01)

        in_a_pass(lose_a_worker)
        solution = model.solve(client=client)
        assert blocks[1].address not in client.nthreads()
    assert_allclose(solution.predict(X), model.solve().predict(X), atol=1e-7)


def test_ctrl_c_cancels_what_is_pending(client, in_a_pass, request):
    # A job in the background starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    blocks, resume, once = [], threading.Event(), threading.Lock()

    def interrupt():
        blocks.append(None)
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        resume.wait(10)

    in_a_pass(interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        ko.Ridge(X, Y, kernel=KERNEL).solve(client=client)
    assert becomes_idle(client, running=1) and kept.tb is not None
    resume.set()
    assert becomes_idle(client) and len(blocks) <= 2


def test_a_time_limit_gives_up_the_pass_and_returns_what_there_is(client, in_a_pass, monkeypatch):
    now, blocks, resume = [0.0], [], threading.Event()
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: time.monotonic() + now[0])})
    monkeypatch.setattr(session, "time", clock)
    monkeypatch.setattr("kernelopt.solving.route.time", clock)
    cancel = session.cancel

    def stall():
        now[0] = 1e3
        resume.wait(10)

    def spied(futures):
        blocks.append(sum(not future.done() for future in futures))
        cancel(futures)
        resume.set()

    in_a_pass(stall)
    monkeypatch.setattr("kernelopt.kernels.cluster.passes.cancel", spied)
    with pytest.warns(ko.CertificateWarning, match="time_limit ran out"):
        solution = ko.Ridge(X, Y, kernel=ko.RBF(0.3)).solve(client=client, time_limit=500)
    assert blocks[0] > 2 and np.isfinite(solution.objective) and becomes_idle(client)


def test_a_cluster_with_no_worker_is_given_up_at_the_time_limit():
    with started(0) as client, pytest.raises(TimeoutError, match="no worker"):
        ko.Ridge(X, Y, kernel=KERNEL).solve(client=client, time_limit=0.1)
    with pytest.raises(ValueError, match="client must be running, but is closed"):
        ko.Ridge(X, Y).solve(client=client)


class Own(ko.Kernel):
    trusted = True

    def __init__(self, state=None):
        self.state = state

    def gram(self, X, Z):
        if self.state == "fails" and threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError("on a worker")
        return np.exp(-0.2 * cdist(X, Z, "sqeuclidean"))


def test_a_kernel_of_ones_own_runs_there_and_its_faults_come_back(client):
    with on_cluster(client):
        assert_allclose(Gram(Own(), X).times(Y), K @ Y, atol=1e-12)
        with pytest.raises(ZeroDivisionError, match="on a worker"):
            Gram(Own("fails"), X).times(Y)
        with pytest.raises(TypeError, match="the kernel and the points must be picklable"):
            Gram(Own(threading.Lock()), X).times(Y)


def test_a_worker_with_other_arithmetic_is_refused(client, monkeypatch):
    monkeypatch.setattr(session, "build", lambda: "another build")
    with pytest.raises(RuntimeError, match="but the caller has another build"):
        ko.Ridge(X, Y, kernel=KERNEL).solve(client=client)


def test_what_is_no_client_is_refused(client):
    model = ko.Ridge(X[:5], Y[:5])
    for wrong in ("tcp://127.0.0.1:8786", client.cluster, 2):
        for solve in (model.solve, model.primal.solve, lambda **k: model.path(penalty=[1], **k)):
            with pytest.raises(TypeError, match=r"client must be a dask\.distributed\.Client, not"):
                solve(client=wrong)
