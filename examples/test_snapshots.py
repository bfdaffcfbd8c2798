"""Tests that each get a clean cluster, however the last one left it.

    fauxmetal exec -- pytest examples/test_snapshots.py
"""

import subprocess
from collections.abc import Iterator

import pytest


def run(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def kubectl(*arguments: str) -> str:
    return run("kubectl", "--namespace", "openshift-machine-api", *arguments)


@pytest.fixture(scope="session")
def snapshot() -> str:
    """Saves the state that every test starts from. Install your operator here, before the save."""
    run("fauxmetal", "snapshot", "save", "clean")
    return "clean"


@pytest.fixture(autouse=True)
def clean_cluster(snapshot: str) -> Iterator[None]:
    """Restores that state before a test, and afterwards judges what the test has done to it."""
    run("fauxmetal", "snapshot", "restore", snapshot)
    yield
    subprocess.run(["fauxmetal", "check", "--since-restore"], check=True)


@pytest.mark.parametrize("host", ["worker-0", "worker-1"])
def test_either_worker_can_be_scaled_away(host: str) -> None:
    machine = "machine/" + kubectl("get", f"bmh/{host}", "--output=jsonpath={.spec.consumerRef.name}")
    kubectl("annotate", machine, "machine.openshift.io/delete-machine=true")
    kubectl("scale", "machineset/worker", "--current-replicas=2", "--replicas=1")
    kubectl("wait", machine, "--for=delete", "--timeout=2m")
    assert kubectl("get", f"node/{host}", "--ignore-not-found") == ""


def test_both_workers_are_there() -> None:
    assert kubectl("get", "machineset/worker", "--output=jsonpath={.status.readyReplicas}") == "2"
