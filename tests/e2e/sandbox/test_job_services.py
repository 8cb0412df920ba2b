"""The services of a CI job, from their images and from the host's packages."""

import json
import re

import pytest

from harness import needs, needs_root
from harness.fix import BROKEN, CHECK, MEND
from harness.images import folder, layer
from harness.repair import Repairs

pytestmark = needs_root


@pytest.fixture
def repair(daemon, make_project):
    repairs = Repairs(daemon, make_project(BROKEN), checks=[{"name": "check", "run": "true"}])

    def run(outcome, check, *services, **keys):
        repairs.configure({"mend": MEND}, checks=[{"name": "check", "run": f"set -ex; {check}"}], **keys)
        repairs.keys["job"] = {"services": [{"file": "ci.yml", "line": 7, **service} for service in services]}
        return repairs(outcome)

    return run


def ports(host, container):
    return [{"host": host, "container": container}]


ENTRYPOINT = """#!/bin/sh -e
head -c1 /dev/urandom >/dev/null; test -e /proc/self/status; touch /dev/shm/mine; echo up >/dev/stderr
echo "$(id -u) $PWD $GREETING $FROM ${PROJECT:-clean}" >index.html
(sleep 0.3; touch healthy) &
exec "$@"
"""


def web_image(registry, port=80, **config):
    config = {"Entrypoint": ["/start"], "Cmd": ["httpd", "-f", "-p", str(port)], "WorkingDir": "/app", **config}
    config |= {"Env": ["FROM=image", "GREETING=unset"], "ExposedPorts": {f"{port}/tcp": {}, "53/udp": {}}}
    return registry.push("web:1", {"start": ENTRYPOINT}, [layer(folder("app", 0o700))], **config)


@pytest.mark.parametrize("runtime", ["crun", pytest.param("runsc", marks=needs("runsc"))])
def test_a_service_runs_from_its_image_and_answers_by_port_and_by_name(repair, registry, runtime):
    web = {"name": "web", "image": web_image(registry), "aliases": ["www"], "ports": ports(8080, 80)}
    web |= {"env": {"GREETING": "it's me"}, "health": "test -e healthy"}
    check = f"""for url in localhost:8080 127.0.0.1:8080 web www:80; do
        test "$(curl -sS $url)" = "0 /app it's me image clean"; done; curl -f web/healthy; {CHECK}"""
    keys = {"images": [registry.host], "env": {"PROJECT": "leaked"}, "runtime": {"trusted": runtime}}
    assert "in place of" not in repair("fixed", check, web, **keys)["notes"]


def test_a_service_runs_as_its_images_user_beside_a_job_in_an_image(repair, registry):
    web = {"name": "web", "image": web_image(registry, 8000, User="app")}
    check = 'test "$(wget -Y off -qO- web:8000)" = "1234 /app unset image clean"'
    repair("green", check, web, images=[registry.host], rootfs=registry.push("job:1"))


def test_a_command_and_an_entrypoint_replace_the_images(repair, registry):
    image = web_image(registry)
    first = {"name": "a", "image": image, "command": ["httpd", "-fp", "81"], "ports": ports(81, 81)}
    second = {"name": "b", "image": image, "entrypoint": ["httpd", "-fp", "82", "-h", "/etc"], "ports": ports(82, 82)}
    repair("green", "curl -f localhost:81; curl -f b:82/passwd", first, second, images=[registry.host])


def test_a_service_that_cannot_run_is_never_the_projects_failure(repair, registry):
    web = {"name": "web", "image": web_image(registry)}
    for services, keys, words in [
        ([web], {}, f"ci.yml:7: the service 'web': cannot use the image '{web['image']}': its registry is not allowed"),
        ([web, {**web, "name": "twin"}], None, "its image would share the port 80 with the service 'web'"),
        ([{**web, "command": ["false"]}], None, "service 'web' exited 1 before it was ready"),
        ([{**web, "ports": ports(70000, 80)}], None, "a port must be from 1 to 65535"),
        ([{"name": "db", "image": "postgres:16"}], {"images": [registry.host], "rootfs": web["image"]}, "lacks"),
        ([{"name": "db", "image": "redis:7", "command": ["sh", "-c", "x"]}], {}, "cannot stand in for 'sh'"),
    ]:
        result = repair("infra", "true", *services, **({"images": [registry.host]} if keys is None else keys))
        assert words in json.dumps(result), result


@needs("psql")
def test_two_postgres_servers_come_from_the_hosts_packages(repair):
    env = {"POSTGRES_USER": "shop", "POSTGRES_PASSWORD": "it's $x", "POSTGRES_DB": "shop-test"}
    db = {"name": "db", "image": "postgres:9.6", "env": env, "ports": ports(5433, 5432), "health": "pg_isready"}
    other = {"name": "other", "image": "postgres:latest", "env": {"POSTGRES_HOST_AUTH_METHOD": "trust"}}
    other |= {"ports": ports(5432, 5432), "command": ["postgres", "-c", "max_connections=17"]}
    check = """ask() { psql -wqAt "$@"; }
        test "$(ask -h localhost -U postgres -c 'SHOW max_connections')" = 17
        if PGPASSWORD=wrong ask -h db -U shop shop-test -c 'SELECT 1'; then exit 1; fi
        export PGPASSWORD="it's \\$x"
        ask -h localhost -p 5433 -U shop shop-test -c 'CREATE TABLE orders ()'
        ask -h db -U shop shop-test -c 'TABLE orders'"""
    notes = repair("green", check, db, other)["notes"]
    assert re.search(
        r"The service 'db' is this host's PostgreSQL \d+\.\d+, in place of postgres:9.6 \(.*port 5432", notes
    ), notes


@needs("redis-server")
def test_redis_comes_from_the_hosts_packages_when_its_image_is_missing(repair, registry):
    cache = {"name": "cache", "image": f"{registry.host}/valkey:8", "ports": ports(6380, 6379)}
    cache["command"] = ["valkey-server", "--requirepass", "word"]
    check = """redis-cli -p 6380 -a word set key value; redis-cli -h cache get key | grep NOAUTH
        test "$(redis-cli -h cache -a word get key)" = value"""
    notes = repair("green", check, cache, images=[registry.host])["notes"]
    assert re.search(r"this host's Redis \d.*valkey:8 \(.*unknown", notes), notes


@needs("mariadbd")
def test_mysql_comes_from_the_hosts_mariadb(repair):
    env = {"MYSQL_ROOT_PASSWORD": "r'\\t", "MYSQL_DATABASE": "shop-test", "MARIADB_USER": "me", "MYSQL_PASSWORD": "pw"}
    db = {"name": "mysql", "image": "mysql:8.0", "env": env, "ports": ports(3307, 3306)}
    db["command"] = ["--default-authentication-plugin=mysql_native_password"]
    check = """mariadb -h 127.0.0.1 -P 3307 -u me -ppw shop-test -e 'CREATE TABLE orders (id int)'
        if mariadb -h mysql -u root -e 'SELECT 1'; then exit 1; fi
        mariadb -h mysql -u root "-pr'\\\\t" shop-test -e 'SELECT * FROM orders'"""
    assert re.search(r"this host's MariaDB \d.*in place of mysql:8.0", repair("green", check, db)["notes"])
