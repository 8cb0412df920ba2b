"""Third-party sources from the Debian mirror that the host uses, kept under the build folder."""

import fcntl
import platform
import subprocess

from .programs import BUILD
from .requirements import require, unavailable

CACHE = BUILD / "debian-sources"

# The host's proxy and keys apply. Its lists, caches and the hooks that tend them stay out of it.
APT_SETTINGS = """
#clear APT::Update;
Dir::Etc::SourceList "{cache}/sources.list";
Dir::Etc::SourceParts "{cache}/empty";
Dir::State::Lists "{cache}/lists";
Dir::Cache "{cache}/cache";
Acquire::Retries "2";
Acquire::http::Timeout "20";
"""


def apt_get(*args, **options):
    result = subprocess.run(["apt-get", "-qq", *map(str, args)], capture_output=True, text=True, **options)
    if result.returncode != 0:
        unavailable(f"needs a Debian mirror with sources, and apt-get said: {result.stderr.strip()}")
    return result.stdout


def source_line():
    """The deb-src twin of the host's entry for its own release."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    filters = ["Created-By: Packages", f"Release: {release}", "Component: main"]
    mirrors = apt_get("indextargets", "--no-release-info", "--format", "$(REPO_URI)", *filters).split()
    if not mirrors:
        unavailable(f"needs an apt source for the main component of '{release}'")
    return f"deb-src {mirrors[0]} {release} main\n"


def download(package):
    for folder in ("empty", "lists/partial", "cache/archives/partial", "incoming"):
        (CACHE / folder).mkdir(parents=True, exist_ok=True)
    (CACHE / "sources.list").write_text(source_line())
    (CACHE / "apt.conf").write_text(APT_SETTINGS.format(cache=CACHE))
    apt_get("-c", CACHE / "apt.conf", "update", "--error-on=any")
    apt_get("-c", CACHE / "apt.conf", "source", "--download-only", "--only-source", package, cwd=CACHE / "incoming")
    for path in (CACHE / "incoming").glob(f"{package}_*.orig.tar.[gx]z"):
        path.rename(CACHE / path.name)


def unpack_upstream(package, folder):
    """Fills the folder with the package's release as its authors published it."""
    require("apt-get")
    CACHE.mkdir(parents=True, exist_ok=True)
    pattern = f"{package}_*.orig.tar.*"
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(CACHE.glob(pattern)):
            download(package)
    options = ["--strip-components=1", "--no-same-owner", "--no-same-permissions"]
    subprocess.run(["tar", "-xf", max(CACHE.glob(pattern)), "-C", folder, *options], check=True)
