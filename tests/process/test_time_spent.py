"""A job's time leaves out its waiting for a core."""

import os
import signal
import subprocess
import sys

import pytest

from bot.process.usage import TimeSpent, Usage, usage_of


@pytest.mark.parametrize(
    ("cpu_share", "wants_a_core", "seconds"),
    [
        pytest.param(1, True, 10, id="spinning"),
        pytest.param(0.1, True, 1, id="on a busy machine"),
        pytest.param(0, False, 10, id="in a deadlock"),
        pytest.param(8, True, 10, id="on many cores"),
    ],
)
def test_ten_seconds_on_the_clock(cpu_share, wants_a_core, seconds):
    spent = TimeSpent()
    for second in range(1, 11):
        spent.add(1, Usage(cpu_seconds=cpu_share * second, wants_a_core=wants_a_core))
    assert spent.seconds == pytest.approx(seconds)


def test_a_grandchild_that_spins_counts_for_its_sleeping_parent():
    spin = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\nwhile True: pass"
    command = ["sh", "-c", '"$0" -c "$1"; exit', sys.executable, spin]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            parent.stdout.readline()
            usage = usage_of(parent.pid)
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    assert usage.wants_a_core
    assert usage.cpu_seconds >= 0.25
