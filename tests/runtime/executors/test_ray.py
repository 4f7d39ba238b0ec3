"""Runs ray_cases.py where Ray can reach nothing but loopback: in a network namespace."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dataflow.runtime.executors.ray.cluster import connect


@pytest.mark.timeout(600)
def test_on_a_cluster_of_two_nodes():
    cases = Path(__file__).with_name("ray_cases.py")
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "pytest", "-q", cases]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "RAY_"))}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(Exception, match="`ray` extra"):
        connect()
