"""No sandbox shows a secret file that darnd's configuration names, whoever's it is and wherever it lies."""


import pytest

from harness import needs_root
from harness.shop import BROKEN, CHECK, GOOD

pytestmark = needs_root

OWNERS = ("project", "model", "profile")


def secrets_put(shop, folder):
    """One secret of another project, of a model and of a profile, beside a file that is none."""
    for name in (*OWNERS, "plain"):
        (folder / name).write_text(f"made-up-{name}\n")
    config, url = shop.daemon.config, "http://127.0.0.1:1/"
    config["projects"]["other"] = {
        "remote": shop.upstream.origin,
        "check": "true",
        "hooks": {"generic": {"secret_file": folder / "project"}},
    }
    config["models"] = {"m": {"api": "openai", "url": url, "model": "m", "key_file": folder / "model"}}
    config["profiles"] = {"p": {"routes": {"r": {"url": url, "secret_file": folder / "profile"}}}}


def read(darn, script):
    return darn("sandbox", "exec", "box", "--user", "root", "--", "sh", "-c", script, exit=None).stdout


def test_a_system_directory_hides_them_also_in_a_sandbox_that_ran_before(shop, darn, sandboxd, system_folder):
    secrets_put(shop, system_folder)
    darn("sandbox", "create", "box")
    assert read(darn, f"cat {system_folder}/*").count("made-up") == 4
    shop.start()
    assert read(darn, f"cat {system_folder}/*") == "made-up-plain\n"


def test_an_exposed_path_hides_them_while_darnd_is_down(shop, darn, scratch):
    tools = scratch / "tools"
    tools.mkdir()
    (scratch / "link").symlink_to(tools)
    secrets_put(shop, scratch / "link")
    shop.start()
    shop.daemon.stop()
    darn("sandbox", "create", "box", "--expose", tools)
    assert read(darn, f"cat {tools}/*") == "made-up-plain\n"
    darn("sandbox", "rm", "box")
    darn("sandbox", "create", "box", "--expose", tools / "model")
    result = darn("sandbox", "exec", "box", "--", "cat", tools / "model", exit=1)
    assert result.stdout == "" and f"lacks the exposed '{tools}/model': it is a secret file" in result.stderr


@pytest.mark.parametrize("folder", ["out", "untracked"])
def test_a_copy_of_a_checkout_lacks_them(shop, darn, folder):
    (shop.dev.path / folder).mkdir()
    secrets_put(shop, shop.dev.path / folder)
    secret = shop.dev.path / folder / sorted(OWNERS)[0]
    shop.dev.git("config", "core.excludesFile", secret)
    shop.dev.git("config", "core.attributesFile", secret)
    show = (
        f"cat {folder}/* .git/info/exclude | grep made-up; git cat-file --batch-all-objects --batch | grep -a made-up"
    )
    shop.dev.write({"shop.conf": GOOD})
    shop.start(check=f"({show}) | sed s/made-up/saw/; {CHECK}", watch={"path": shop.dev.path, "idle": "100ms"})

    darn("sandbox", "create", "box", "--from", shop.dev.path)
    assert set(read(darn, show).split()) == {"made-up-plain"}
    shop.dev.write({"shop.conf": BROKEN + "unsaved\n"})
    log = darn("logs", shop.reach({"verified", "unfixed", "promoted", "waiting"}, None)["id"]).stdout
    assert "saw-plain" in log and not any(f"saw-{name}" in log for name in OWNERS)
