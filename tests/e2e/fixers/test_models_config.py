"""`models:`, and secrets that systemd hands over."""

import pytest

SAMPLE = """\
models:
  default:
    api: anthropic
    url: https://api.example.com/v1/
    model: large
    key_file: model.key
    price: {input: 3, output: 15, cache_read: 0.30}
    budget: {day: {money: 0.5}}
  local: {api: openai, url: "http://127.0.0.1:8000/v1/chat/completions", model: small}
projects:
  shop:
    remote: shop.git
    fixers:
      - use: agent
        model: local
"""


@pytest.fixture
def path(scratch):
    (scratch / "model.key").write_bytes(b"\xef\xbb\xbfhush-hush \r\n")
    (scratch / "quoted.key").write_text('"hush-hush"\n')
    (scratch / "darn.yaml").write_text(SAMPLE)
    return scratch / "darn.yaml"


def test_every_model_gets_budgets(darn, path):
    result = darn.json("check-config", path)
    default, local = result["config"]["projects"]["shop"]["models"].values()
    assert (default["url"], local["url"]) == ("https://api.example.com", "http://127.0.0.1:8000/v1")
    assert default["price"] == {"input": 3000000, "output": 15000000, "cache_read": 300000, "cache_write": 3750000}
    assert default["budget"]["day"] == {"tokens": 5000000, "turns": 300, "micros": 500000}
    assert local["budget"]["incident"] == {"tokens": 1000000, "turns": 60}
    assert "hush" not in str(result) and not result["warnings"]


def test_a_mistake_names_its_line_and_cause(darn, path):
    for old, new, message in [
        ("model: local", "model: lcoal", ":15: unknown model 'lcoal'; the nearest is 'local'"),
        ("api: anthropic", "api: claude", ":3: api: must be openai or anthropic"),
        ("https://", "https://me:hush@", ":4: url: must be"),
        ("model.key", "quoted.key", "must hold the key alone"),
        ("input: 3", "input: $3", ":7: input: must be a number"),
        ("    price:", "    # price:", ":8: money: cannot be counted"),
        ("{day:", "{dya:", "the nearest is 'day'"),
        ("model.key", "credential:../model.key", "not the name of a credential"),
    ]:
        path.write_text(SAMPLE.replace(old, new))
        said = darn("check-config", path, exit=2).stderr
        assert message in said and "hush" not in said


def test_a_fixer_with_no_models_at_all_is_a_warning(darn, path):
    path.write_text(SAMPLE[SAMPLE.index("projects:") :])
    assert darn.json("check-config", path)["warnings"] == ["the fixer 'agent' of 'shop' cannot run without 'models:'"]


def test_a_secret_may_be_a_systemd_credential(darn, path, scratch):
    (scratch / "handed").mkdir()
    (scratch / "handed" / "key").write_text("hush-hush")
    path.write_text(SAMPLE.replace("model.key", "credential:key"))
    config = darn.json("check-config", path, env={"CREDENTIALS_DIRECTORY": str(scratch / "handed")})["config"]
    assert config["models"]["default"]["key_file"] == str(scratch / "handed" / "key")
    assert "LoadCredential=key:" in darn("check-config", path, env={"CREDENTIALS_DIRECTORY": ""}, exit=2).stderr
