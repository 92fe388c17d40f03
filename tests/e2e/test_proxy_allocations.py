"""A warm request asks the allocator for nothing. OpenSSL's own allocations are not counted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import SANITIZED, bearer, wait_until
from harness.pairings import PAIRINGS, Pairings

RUN_OF_REQUESTS = 10
ANSWER = json.dumps([{"id": number, "temp": "text"} for number in range(40)])


@pytest.fixture(scope="module")
def counted(make_module_locum):
    if SANITIZED:
        pytest.skip("a sanitizer has its own allocator; the release build runs this test")
    locum = make_module_locum()
    library, file = locum.work / "count.so", locum.work / "count"
    source = Path(__file__).with_name("count_allocations.c")
    flags = ["-D_GNU_SOURCE", f'-DCOUNT_FILE="{file}"', "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    file.write_bytes(bytes(8))
    locum.env["LD_PRELOAD"] = str(library)
    pairs = Pairings(locum, mask_fields=["hidden"])
    return pairs, lambda: int.from_bytes(file.read_bytes(), sys.byteorder)


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_a_warm_request_allocates_nothing(counted, pairing):
    pairs, allocations = counted
    upstream = pairs.upstream(pairing)
    upstream.handle(lambda ex: ex.respond(ANSWER, headers={"Content-Type": "application/json"}))
    headers = {**bearer(pairs.token.placeholder()), "Accept-Encoding": "gzip, deflate"}
    before_connecting = allocations()
    client = pairs.client(pairing)
    assert allocations() > before_connecting, "the counter does not count"

    def run_without_allocating():
        before = allocations()
        for number in range(RUN_OF_REQUESTS):
            assert client.get(f"/items/{number:02}?page=2", headers).text == ANSWER
            assert client.request("POST", "/items", headers, ANSWER.encode()).text == ANSWER
        return allocations() == before

    # The first run is cold, and so is one after a stall, in which idle memory is given back.
    wait_until(run_without_allocating, "a run of requests with no allocation")
    assert upstream.last.header("authorization") == f"Bearer {pairs.key}"
