"""Repairs that Nomad's own clients run, from the job file that darn ships."""

import pytest

from harness.leaks import read
from harness.nomad import descendants
from harness.workers import Latch

pytestmark = pytest.mark.heavy


def test_two_nodes_share_a_burst_and_each_incident_ends_once_though_one_node_dies(shop, nomad, darn):
    latch = Latch(shop.scratch)
    nomad.register(memory=3000)
    nomad.add_nodes("one", "two")
    shop.start(**latch.keys)
    ids = []
    for number in range(6):
        shop.upstream.git("checkout", "-qb", f"topic-{number}", "main")
        ids.append(shop.report(shop.upstream.push({"notes.txt": f"{number}\n"}), ref=f"topic-{number}"))

    def settled():
        incidents = shop.daemon.call("incidents")["incidents"]
        racing = [incident["id"] for incident in incidents if incident["stage"] == "sandbox"]
        held = [incident for incident in incidents if "none has enough free memory" in incident["reason"]]
        return (len(racing), len(held)) == (4, 2) and racing

    racing = shop.until(settled, "Nomad to run two on each node, and hold two back")
    for id in racing:
        latch.wait(shop, id)
    doomed = [id for id in racing if shop.show(id)["worker"]["node"] == "one"]
    assert len(doomed) == 2
    groups = {read(f"/proc/{pid}/cgroup") for pid in descendants(nomad.nodes["one"].process.pid)}
    assert groups - {""} == {read("/proc/self/cgroup")}

    nomad.nodes["one"].kill()
    nomad.nodes["one"].sandboxd.kill()
    latch.open()
    for id in ids:
        shop.reach("verified", id)
    for id in ids:
        incident = shop.show(id)
        history = [event["text"] for event in incident["events"]]
        assert [sum(text.startswith(start) for text in history) for start in ("repairing", "verified")] == [1, 1]
        assert history.count("the worker's report has arrived") == 1
        assert history.count("the worker on two takes the repair over") == (id in doomed)
        assert [(candidate["fixer"], candidate["verdict"]) for candidate in incident["candidates"]] == [
            ("mend", "passed")
        ]
        assert "+price=11" in darn("diff", id).stdout and incident["worker"]["node"] == "two"
    shop.until(lambda: [job["Status"] for job in nomad.dispatched()] == ["dead"] * 6, "six jobs, all ended")
    assert len(shop.daemon.incidents()) == 6
    # The node comes back, and its service clears what the crash left.
    nomad.nodes["one"].sandboxd.start()
