"""`pumice.tune` on a real Ray cluster, on loopback. The clock is rigged, as in test_tuning.py."""

import os
import secrets
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

# Ray reads these on import. With the first, it takes 127.0.0.1 and probes for no other address.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_USAGE_STATS_REPORT_URL"] = ""  # Else it reports that the statistics are off.
os.environ["RAY_AUTH_MODE"] = "token"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
# It notices a dead host in seconds.
os.environ["RAY_health_check_period_ms"] = "500"  # noqa: SIM112
os.environ["RAY_health_check_initial_delay_ms"] = "0"  # noqa: SIM112

import pytest
import ray
from ray.cluster_utils import Cluster

import pumice
import rigged
from matching import schedules_of
from pumice._tuning import farm, job, trials
from rigged import TWO_STEPS, WINNER, records_in
from servers import PATIENCE, wait_until

# Ray leaves files and processes to the garbage collector, and announces changes of its own.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore::FutureWarning",
)


def describe_host(offer: str) -> dict:
    return {
        "node_ip_address": "127.0.0.1",
        # With no TPU, Ray asks no metadata server about one.
        "resources": {offer: 1, "TPU": 0},
        "num_cpus": 0,
        "object_store_memory": 80_000_000,
    }


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    # Without this file, Ray asks the clouds' metadata servers where it is, even with no statistics.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    head = describe_host("pumice/broken/vulkan:99") | {"include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
    cluster.add_node(**describe_host("pumice/phone/vulkan"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster
    cluster.shutdown()


@pytest.fixture
def file(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The real measurements are made on the hosts."""
    monkeypatch.setattr(rigged, "_profile", farm.FarModel.profile)
    monkeypatch.setattr(rigged, "_benchmark", farm.FarModel.benchmark)
    monkeypatch.setattr(farm.FarModel, "profile", rigged.profile)
    monkeypatch.setattr(farm.FarModel, "benchmark", rigged.benchmark)
    monkeypatch.setattr(job, "_PAUSES_S", ())
    return tmp_path / "model.tuning"


def tune_to_the_end(file: Path) -> None:
    """Each candidate gets one verdict, none is blamed, and the module uses the winners."""
    (summary,) = pumice.tune(TWO_STEPS.model, "ray:phone", tuning=file, budget_s=1000)._summaries
    verdicts = Counter((r["dispatch"], r["schedule"]) for r in records_in(file, "won", "lost"))
    assert (set(verdicts.values()), len(verdicts)) == ({1}, summary.trials)
    assert (summary.untried, summary.crashed) == (0, 0)
    module = pumice.compile(TWO_STEPS.model, "native", tuning=file)
    assert [WINNER in schedule for schedule in schedules_of(module)] == [True, True]


def ask(runner: trials.Runner, question):
    """Calls a function in the runner's worker."""
    return ray.get(runner._device.lease._actor.__ray_call__.remote(lambda _: question()))


@pytest.mark.usefixtures("cluster")
def test_a_killed_worker_is_started_again(file: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    run, workers = trials.Runner.run, []

    def kill_in_the_third(runner, trial):
        workers.append(ask(runner, os.getpid))
        if len(workers) == 3:
            os.kill(workers[-1], signal.SIGKILL)
        return run(runner, trial)

    monkeypatch.setattr(trials.Runner, "run", kill_in_the_third)
    tune_to_the_end(file)
    assert len(set(workers)) == 2
    assert len(records_in(file, "stopped")) == 1


def test_hosts_share_the_work_and_one_is_killed(
    cluster: Cluster, file: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    together, run, runners = threading.Barrier(2, timeout=PATIENCE), trials.Runner.run, []

    def kill_one_host(runner, trial):
        if runner not in runners:
            runners.append(runner)
            outcome = run(runner, trial)
            together.wait()
            return outcome
        if ask(runner, lambda: ray.get_runtime_context().get_node_id()) == doomed.node_id:
            monkeypatch.setattr(farm, "_PATIENCE_S", 1)
            # A worker outlives its Ray processes by a second or so, but not its host.
            os.kill(ask(runner, os.getpid), signal.SIGKILL)
            doomed.kill_all_processes(check_alive=False, allow_graceful=False)
            killed.set()
        assert killed.wait(PATIENCE)
        return run(runner, trial)

    killed = threading.Event()
    monkeypatch.setattr(trials.Runner, "run", kill_one_host)
    doomed = cluster.add_node(**describe_host("pumice/phone/vulkan"))
    with pytest.warns(UserWarning, match="went on without one"):
        tune_to_the_end(file)
    assert len(runners) == 2


@pytest.mark.usefixtures("cluster")
def test_keys_without_a_usable_device(file: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def refuse(key, reason):
        with (
            pytest.warns(UserWarning, match=reason),
            pytest.raises(pumice.DeviceLostError, match=f"no device under the key '{key}'"),
        ):
            pumice.tune(TWO_STEPS.model, f"ray:{key}", tuning=file)

    with ExitStack() as other_job:
        ray.init("auto")
        other_job.callback(ray.shutdown)
        wait_until(lambda: ray.cluster_resources()["pumice/phone/vulkan"] == 1)
        farm.lease("phone", other_job)
        with pytest.raises(pumice.BadInputError, match="'tablet'\n  the keys: 'broken', 'phone'"):
            pumice.tune(TWO_STEPS.model, "ray:tablet", tuning=file)
        refuse("broken", "99")
        monkeypatch.setattr(farm, "_PATIENCE_S", 1)
        refuse("phone", "busy with another job")
