"""A password in the address of a remote, which a stage's command could read among git's arguments."""

from pathlib import Path
from urllib.parse import quote

import pytest

from harness.forges import githttp
from harness.forges.server import Response, Server
from harness.leaks import read

TOKEN = "ghp_" + "a1" * 18


def arguments_below(pid):
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in read(path).split()]
    return read(f"/proc/{pid}/cmdline") + "".join(arguments_below(child) for child in children)


@pytest.mark.parametrize("user, password", [("bot", "hush:$@ '%é"), (TOKEN, "")], ids=["password", "token"])
def test_a_login_in_the_remotes_address_is_in_no_argument(shop, user, password):
    seen = []

    def respond(request):
        seen.append(arguments_below(shop.daemon.process.pid))
        if githttp.credentials(request) != (user, password):
            return Response(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        request.user = user
        return githttp.serve(shop.upstream.origin, request.path.split("/", 2)[2], request)

    server = Server(respond)
    try:
        login = f"{user}:{quote(password, safe='')}" if password else user
        shop.stages["push"] = {"approve": False}
        shop.start("push", remote=server.url.replace("://", f"://{login}@") + "/shop.git")
        shop.reach("promoted", shop.report())
    finally:
        server.close()
    assert any("remote-http" in words for words in seen)
    assert not [words for words in seen if "hush" in words or TOKEN in words]
