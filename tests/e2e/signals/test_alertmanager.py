"""What alerts do. A real Alertmanager sends them, on loopback and with no cluster."""

import contextlib
import datetime
import http.client
import json
import subprocess

import pytest
import yaml

from harness import needs
from harness.services import free_port
from harness.shop import GOOD

pytestmark = [needs("root", "prometheus-alertmanager"), pytest.mark.heavy]


class Alertmanager:
    def __init__(self, shop):
        self.shop, self.port, daemon = shop, free_port(), shop.daemon
        webhook = {
            "url": f"http://{daemon.host}:{daemon.port}/hooks/{shop.upstream.name}/alertmanager",
            "http_config": {"authorization": {"credentials_file": str(daemon.secret_path)}},
        }
        route = {"receiver": "darn", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "100ms"}
        config = shop.scratch / "alertmanager.yml"
        config.write_text(
            yaml.safe_dump({"route": route, "receivers": [{"name": "darn", "webhook_configs": [webhook]}]})
        )
        options = {
            "config.file": config,
            "storage.path": shop.scratch / "alertmanager",
            "web.listen-address": f"127.0.0.1:{self.port}",
            "cluster.listen-address": "",
        }
        argv = ["prometheus-alertmanager", *(f"--{name}={value}" for name, value in options.items())]
        self.process = subprocess.Popen(argv, env={"PATH": "/usr/bin"})

    def request(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status == 200 and (reply.read().decode() or True)

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.request("GET", "/-/ready")

    def answered(self):
        """How many of its webhooks darn has answered."""
        prefix = 'alertmanager_notification_requests_total{integration="webhook"} '
        lines = self.request("GET", "/metrics").splitlines()
        return next(int(line[len(prefix) :]) for line in lines if line.startswith(prefix))

    def send(self, name, start, end=None, **labels):
        before = self.answered()
        times = {"startsAt": start.isoformat(), **({"endsAt": end.isoformat()} if end else {})}
        assert self.request("POST", "/api/v2/alerts", [{"labels": {"alertname": name, **labels}, **times}])
        self.shop.until(lambda: self.answered() > before, "the webhook")


@pytest.fixture
def alertmanager(shop):
    server = Alertmanager(shop)
    try:
        shop.until(server.is_ready, "Alertmanager")
        yield server
    finally:
        server.process.terminate()
        server.process.wait()


def now():
    return datetime.datetime.now(datetime.timezone.utc)


def test_alerts_run_a_check_and_undo_a_soaking_release(shop, alertmanager):
    rules = {"check": {"alertname": "Build*"}, "rollback": {"severity": "critical|page"}}
    shop.stages["staging"]["soak"] = "1h"
    shop.start("staging", hooks={"alertmanager": {"secret_file": shop.daemon.secret_path, **rules}})
    before = now()

    alertmanager.send("DiskFull", before)
    alertmanager.send("Early", before, severity="page")
    assert shop.daemon.incidents() == []
    alertmanager.send("BuildBroken", before)
    shop.until(lambda: "price=11" in shop.live(), "the release")
    assert shop.show(1)["source"] == "alertmanager"

    alertmanager.send("Old", before, severity="critical")
    alertmanager.send("Mild", now(), severity="warning")
    alertmanager.send("Early", before, now(), severity="page")
    # The group is sent again, with the alert that darn knows in it.
    alertmanager.send("Old", now(), severity="warning")
    assert shop.events(1, "the alert Old began before the release") == 1
    assert shop.show(1)["state"] == "promoting" and "price=11" in shop.live()

    alertmanager.send("Errors", now(), severity="page")
    assert "the alert Errors fired during the soak" in shop.reach("rolled-back", 1)["reason"]
    assert shop.live() == GOOD

    shop.upstream.push({"shop.conf": "price=worse\n"}, "Break it again")
    alertmanager.send("BuildStillBroken", now())
    assert "on hold" in shop.reach("waiting", 2)["reason"]
