"""Serves bare repositories with the real `git http-backend`."""

import base64
import os
import subprocess
from urllib.parse import urlsplit

from ..project import git, write_files
from .server import Response

PRE_RECEIVE = """#!/bin/sh
while read -r old new ref; do
    case $ref in refs/heads/* | refs/tags/*) ;; *) echo "deny updating a hidden ref" && exit 1 ;; esac
    case " $WRITABLE " in *" * "* | *" $ref "*) ;; *) echo "permission denied" && exit 1 ;; esac
    case " $PROTECTED " in *" $ref "*) echo "$REFUSAL" && exit 1 ;; esac
done
"""


def create(path):
    git(path.parent, "init", "-q", "--bare", "--template=", path)
    write_files(path, {"hooks/pre-receive": PRE_RECEIVE})
    with open(path / "config", "a") as config:
        config.write("[uploadpack]\nallowAnySHA1InWant = true\n[receive]\nautogc = false\n[core]\nfsync = none\n")


def branches(path):
    lines = git(path, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").splitlines()
    return dict(line.split() for line in lines)


def credentials(request):
    """The user name and the password of basic authentication."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    user, _, password = (base64.b64decode(value).decode() if scheme.lower() == "basic" else "").partition(":")
    return user, password


def serve(path, rest, request, writable=("*",), protected=(), refusal=""):
    """`rest` follows the repository in the URL. A push may change the refs in `writable` that are not `protected`."""
    env = {
        **os.environ,
        "GIT_PROJECT_ROOT": str(path.parent),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": f"/{path.name}/{rest}",
        "QUERY_STRING": urlsplit(request.target).query,
        "REQUEST_METHOD": request.method,
        "REMOTE_USER": request.user,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        "WRITABLE": " ".join(writable),
        "PROTECTED": " ".join(protected),
        "REFUSAL": refusal,
    }
    output = subprocess.run(["git", "http-backend"], env=env, input=request.body, capture_output=True).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    headers.pop("Content-Length", None)
    return Response(int(headers.pop("Status", "200")[:3]), body, headers)
