"""Locks on a file system without `flock`."""

import errno
import fcntl
import os
import socket
import subprocess
import sys

import pytest
from filelock import Timeout

from pinn_priors.io import locks
from pinn_priors.study.cache import store

LEASE_SECONDS = 0.5
KILLED_JOB = f"""
import errno, fcntl, os, signal
from pinn_priors.io import locks
from pinn_priors.study.cache import store

def fail_flock(*_):
    raise OSError(errno.ENOSYS, "no flock")

fcntl.flock = fail_flock
locks.LEASE_SECONDS = {LEASE_SECONDS}
with store.create_store_lock("step"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK])
def without_flock(request, tmp_path, monkeypatch):
    def fail_flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fcntl, "flock", fail_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)


def test_the_lock_of_a_job_killed_on_another_node_expires():
    subprocess.run([sys.executable, "-c", KILLED_JOB])
    (marker,) = store.STORE.glob("locks/step.*")
    hostname = socket.gethostname()
    assert hostname in marker.read_text()
    marker.write_text(marker.read_text().replace(hostname, "other-node"))
    with store.create_store_lock("step").acquire(timeout=20 * LEASE_SECONDS) as lock:
        assert lock.is_locked


def test_a_live_holder_keeps_its_lock_beyond_the_lease():
    with store.create_store_lock("step"), pytest.raises(Timeout):
        store.create_store_lock("step").acquire(timeout=2 * LEASE_SECONDS)
