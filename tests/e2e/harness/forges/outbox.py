"""What the tests of darn's comment share. Both are about the newest incident."""


def outbox(daemon):
    incident = daemon.incident()
    return incident and daemon.darn.json("show", incident["id"])["comment"] or {}


def settle(forge, daemon):
    forge.wait(lambda: outbox(daemon).get("pending") is False, "the outbox to empty")
