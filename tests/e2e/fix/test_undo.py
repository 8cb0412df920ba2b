"""`darn undo`, after `darn apply`."""

from harness import snapshot
from harness.shop import BROKEN, CHECK, fixer


def test_undo_reverses_applies_latest_first_and_never_an_edit(shop, darn):
    moved = "test -e 'd/né w' && test ! -e notes.txt"
    shop.start(check=f"{CHECK} && {moved}", fixers=[fixer("mend", 11, "mkdir d && mv notes.txt 'd/né w'")])
    id = shop.report()
    shop.reach("verified", id)
    shop.dev.write({"shop.conf": BROKEN + "mine\n"})
    before = snapshot(shop.dev.path)
    assert "no apply to undo" in darn("undo", "-C", shop.dev, exit=1).stderr
    darn("apply", id, "-C", shop.dev)
    applied = shop.dev.read("shop.conf")

    shop.dev.write({"shop.conf": applied + "later\n"})
    assert "shop.conf" in darn("undo", "-C", shop.dev, exit=1).stderr
    assert shop.dev.read("shop.conf") == applied + "later\n"
    shop.dev.write({"shop.conf": applied})
    assert darn.json("undo", "-C", shop.dev)["files"] == ["d/né w", "notes.txt", "shop.conf"]
    assert snapshot(shop.dev.path) == before
    darn("undo", "-C", shop.dev, exit=1)
