"""`evaluate` on a real Ray cluster of two worker nodes, on loopback."""

import threading
from functools import partial

import pytest

from telemath.errors import InputError
from telemath.evaluation import evaluate
from tests.conftest import SMALL_MODEL


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps every node on 127.0.0.1
    import ray
    from ray.cluster_utils import Cluster

    # That process asks cloud metadata services where it runs, even with usage statistics off.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *args, **kwargs: None)
    small = {"object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, **small)
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def outcomes(result):
    return [(row.outcome, row.reply.text, row.reply.tokens, row.reply.mean_bits) for row in result.rows]


def test_a_run_that_loses_a_worker_gives_the_results_of_a_plain_one(cluster, tmp_path, monkeypatch):
    (data := tmp_path / "data.csv").write_text("question,answer\n" + "".join(f"{k} * 3?,{k * 3}\n" for k in range(12)))
    measure = partial(evaluate, data, SMALL_MODEL, shots=0, checked=True, max_tokens=32, concurrency=2)
    killed = threading.Event()

    def kill_a_node(done, total):
        if done >= 3 and not killed.is_set():
            killed.set()
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)

    spread = measure(out=tmp_path / "spread", ray=True, on_progress=kill_a_node)
    assert (killed.is_set(), len(cluster.worker_nodes), spread.n) == (True, 1, 12)
    assert outcomes(spread) == outcomes(measure(out=tmp_path / "plain"))
    assert len(spread.path.read_text().splitlines()) == 1 + 12


def test_a_missing_cluster_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setattr("ray.init", lambda *args, **kwargs: (_ for _ in ()).throw(ConnectionError()))
    (data := tmp_path / "data.csv").write_text("question,answer\na,1\n")
    with pytest.raises(InputError, match="ray start --head"):
        evaluate(data, "test", api_base=server.url, out=tmp_path, ray=True)
