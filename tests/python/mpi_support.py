"""Starting ranks on this machine, through shared memory and the loopback interface alone."""

import shutil
import subprocess

import pytest

FLAGS = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"
FLAGS += " --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 --mca btl_vader_single_copy_mechanism none"

needs_mpi = pytest.mark.skipif(shutil.which("mpirun") is None, reason="Open MPI is not installed")


def launcher(*groups):
    """The command that starts each group, which is a number of ranks and their command."""
    words = [word for ranks, *command in groups for word in (":", "-np", ranks, *command)]
    return ["mpirun", *FLAGS.split(), "--timeout", "300", *map(str, words[1:])]


def mpirun(*groups, succeeds=True, **options):
    """Runs the groups to their end."""
    options = {"stdin": subprocess.DEVNULL} | options if "input" not in options else options
    done = subprocess.run(launcher(*groups), capture_output=True, text=True, check=False, **options)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    assert "time limit" not in done.stdout + done.stderr
    return done
