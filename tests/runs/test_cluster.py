"""`--scheduler`, with real Dask processes on the loopback interface."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support.data_sets import (
    FILES,
    certify,
    line_count,
    refusal,
    save_random_set,
    start,
    timeless,
    wait_until,
)

import newise

pytestmark = pytest.mark.slow  # These start processes.

distributed = pytest.importorskip("distributed")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
WORDS = (*FILES, "--method", "verinet", "optimized", "--attack", "--std", 2)


class Cluster:
    """Its processes have a folder of their own, where the run's files are not."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "at.json")
        wait_until(
            lambda: line_count(folder / "at.json") and b"}" in (folder / "at.json").read_bytes()
        )
        self.address = json.loads((folder / "at.json").read_text())["address"]

    def add_worker(self, *words):
        return self._start(
            "worker",
            self.address,
            "--no-nanny",
            "--nthreads",
            "2",
            "--local-directory",
            ".",
            *words,
        )

    def _start(self, *words):
        command = [sys.executable, "-I", "-m", "dask", *words, *LOOPBACK]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]


@pytest.fixture(autouse=True)
def data_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_random_set(400)


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def importing_from(folder):
    return "--preload", f"import sys; sys.path.insert(0, {str(folder)!r})"


@contextmanager
def held_part_way(out, *words):
    """A run that cannot finish until its output is read, because that is larger than a pipe."""
    lines = line_count(out)
    with start(*WORDS, "--json", "--output", out, *words) as process:
        try:
            wait_until(lambda: line_count(out) > lines + 20 or process.poll() is not None)
            yield process
        finally:
            process.kill()


def test_losing_workers_or_the_client_changes_no_record(capsys, cluster):
    certify(capsys, *WORDS, "--output", "local.csv")
    remote = "--scheduler", cluster.address, "--resume"
    first = cluster.add_worker()
    with held_part_way("out.csv", *remote):
        pass
    with held_part_way("out.csv", *remote) as process:
        # The only worker dies, with the model and the blocks in flight.
        first.kill()
        cluster.add_worker()
        assert line_count("out.csv") < 700
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert timeless("out.csv") == timeless("local.csv")

    with distributed.Client(cluster.address) as client:
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert "newise" not in str(plugins)


def test_a_worker_with_another_newise_or_numpy_is_refused(capsys, cluster):
    words, major = (*FILES, "--scheduler", cluster.address), np.__version__.split(".")[0]
    cluster.add_worker()
    with distributed.Client(cluster.address) as client:
        client.wait_for_workers(1)
        client.run(exec, f"import numpy; numpy.__version__ = '{major}.99.0'")
        assert certify(capsys, *words)[0] == 0
        client.run(exec, "import numpy; numpy.__version__ = '99.0.0'")
        assert f"has numpy 99, and this machine {major}:" in refusal(capsys, *words)
        # Dask reports the versions that are installed, before any work is sent.
        record = cluster.folder / "old" / "newise-0.0.1.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text("Name: newise\nVersion: 0.0.1\n")
        cluster.add_worker(*importing_from(record.parent))
        client.wait_for_workers(2)
        assert "has newise 0.0.1," in refusal(capsys, *words)


def test_a_late_worker_with_other_code_under_the_same_version_is_refused(cluster):
    copy = shutil.copytree(Path(newise.__file__).parent, cluster.folder / "copy" / "newise")
    first = cluster.add_worker(*importing_from(copy.parent))
    with held_part_way("out.csv", "--scheduler", cluster.address) as process:
        first.kill()
        with (copy / "proofs" / "radius.py").open("a") as file:
            file.write("# A change.\n")
        cluster.add_worker(*importing_from(copy.parent))
        errors = process.communicate()[1]
    assert process.returncode == 2
    assert f"has newise {newise.__version__} (sources " in errors
    assert 20 < line_count("out.csv") < 801


def test_no_workers_and_a_lost_scheduler_are_named(capsys, cluster):
    remote = "--scheduler", cluster.address, "--cluster-wait"
    assert "no workers" in refusal(capsys, *WORDS, *remote, 2)
    cluster.add_worker()
    with distributed.Client(cluster.address) as client:
        client.wait_for_workers(1)
    with held_part_way("out.csv", *remote, 2) as process:
        cluster.scheduler.kill()
        errors = process.communicate()[1]
    assert errors == f"newise: error: lost the connection to the scheduler at {cluster.address}\n"
    assert process.returncode == 2
    assert certify(capsys, *WORDS, "--output", "out.csv", "--resume")[0] == 0
    assert line_count("out.csv") == 801


def test_an_unreachable_scheduler_is_named(capsys):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        words = *FILES, "--cluster-wait", 1, "--output", "out.csv", "--scheduler"
        assert f"no Dask scheduler answered at {address}" in refusal(capsys, *words, address)
        assert "cannot use" in refusal(capsys, *words, f"nonsense://{address}")
    assert not Path("out.csv").exists()


def test_regions_and_tolerances_reach_the_workers(capsys, cluster):
    np.save("inputs.npy", np.load("inputs.npy")[:8])
    np.save("directions.npy", np.eye(6)[:3])
    words = *FILES, "--directions", "directions.npy", "--clip-upper", 1, "--within", 0.1, "--attack"
    cluster.add_worker()
    assert certify(capsys, *words, "--output", "local.csv")[0] == 0
    assert certify(capsys, *words, "--output", "out.csv", "--scheduler", cluster.address)[0] == 0
    assert timeless("out.csv") == timeless("local.csv")
