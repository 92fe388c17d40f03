"""An injector with nothing to do lets the processor sleep."""

import time
from pathlib import Path

import pytest
from harness import INSTRUMENTED, wait_until


def times_woken(pid):
    return {
        task.name: (task / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
        for task in Path(f"/proc/{pid}/task").iterdir()
    }


@pytest.mark.skipif(INSTRUMENTED, reason="a sanitizer may have threads of its own")
def test_only_the_lease_wakes_it_each_second(own_site):
    locum = own_site.locum
    locum.configure("injector.threads", 1)
    own_site.start()
    assert locum.client(None, via="base").get("/").status == 401
    locum.close_clients()

    def is_quiet():
        before = times_woken(locum.pids[1])
        time.sleep(1.1)
        return len(times_woken(locum.pids[1]).items() - before.items()) <= 1

    wait_until(is_quiet, "a quiet second")
