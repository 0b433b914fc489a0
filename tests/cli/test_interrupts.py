import subprocess
import sys

# Python drops an exception that a finaliser raises, and a Ctrl-C can land in one.
SCRIPT = """
import signal, sys, time, weakref
from steepest.cli import demo, main

def work():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    for _ in range(500):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
demo.run = work
sys.exit(main())
"""


def test_a_ctrl_c_that_lands_in_a_finaliser_still_ends_the_run_quietly(tmp_path):
    ran = subprocess.run([sys.executable, "-c", SCRIPT, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.strip()) == (130, "Interrupted. No output file was left half written.")
