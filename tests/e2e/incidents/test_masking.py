"""Secrets are masked before they are stored. tests/unit/test_redact.c has the forms and the cuts."""

from harness import wait_until
from harness.model import IDLE, Model, call
from harness.shop import CHECK, fixer

TOKEN = "ghp_" + "MadeUp" * 6
# A shell prints the token for this, which itself holds none.
PRINT = "printf 'gh%s' p_; sleep 0.1; printf 'MadeUp%.0s' 1 2 3 4 5 6; echo"


def everything_stored(shop, state):
    paths = [*state.glob("darn.db*"), *(state / "logs").iterdir()]
    return b"".join(path.read_bytes() for path in paths).decode("latin-1") + shop.daemon.log


def test_a_webhooks_log_is_masked_before_it_is_cut_and_stored(shop, darn, state, scratch):
    (scratch / "other.secret").write_text("the-other-projects-secret\n")
    shop.daemon.config["projects"]["other"] = {
        "remote": shop.upstream.origin,
        "hooks": {"generic": {"secret_file": scratch / "other.secret"}},
    }
    shop.start()
    end = f"\nfetching https://ci:hunter22@host/ with {shop.daemon.secret} and the-other-projects-secret\n"
    log = TOKEN + end.rjust(256 * 1024 - 30, "\n")
    id = shop.reach("verified", shop.report(log=log))["id"]
    assert "fetching https://***@host/ with *** and ***" in darn("logs", id).stdout
    stored = everything_stored(shop, state)
    assert not [word for word in ("MadeUp", "hunter22", shop.daemon.secret, "projects-secret") if word in stored]

    (scratch / "other.secret").write_text("replaced-while-darnd-runs\n")
    commits = (f"{number:040}" for number in range(1, 1000))

    def masked():
        id = shop.reach("infra", shop.report(next(commits), log="with replaced-while-darnd-runs\n"))["id"]
        return "with ***" in darn("logs", id).stdout

    wait_until(masked, "the new secret to be masked")


def test_what_checks_fixers_and_stages_print_is_masked(shop, darn, state):
    shop.stages["staging"]["build"] = f"printf '%0190d' 0; {PRINT}; exit 1"
    fixers = [{"name": "loud", "run": f"{PRINT}; exit 1"}, fixer("mend", 11, PRINT)]
    shop.start("staging", check=f"printf 'a.c:1: error: '; {PRINT}; {CHECK}", fixers=fixers)
    id = shop.reach("rolled-back", shop.report())["id"]
    assert "a.c:1: error: ***" in shop.show(id)["excerpt"] and "000***" in darn("logs", id).stdout
    assert "MadeUpM" not in everything_stored(shop, state) and "ghp_Made" not in everything_stored(shop, state)


def test_a_patch_that_holds_a_token_stays_exact(shop, darn):
    shop.start("staging", fixers=[fixer("mend", 11, f"({PRINT}) >> shop.conf")])
    id = shop.reach({"promoted", "waiting"}, shop.report())["id"]
    assert f"+{TOKEN}\n" in darn("diff", id).stdout


def test_a_models_transcript_is_masked(shop, darn, state, scratch):
    with Model(lambda request: call("run", command=PRINT) if request.turn == 0 else IDLE) as model:
        shop.daemon.config["models"] = {"m": model.config(scratch)}
        shop.start(fixers=[{"use": "agent", "model": "m"}])
        id = shop.reach("unfixed", shop.report())["id"]
    [transcript] = (state / "transcripts").rglob("*.jsonl")
    assert "***" in darn("logs", id, "--transcript").stdout
    assert "MadeUpM" not in transcript.read_text() + everything_stored(shop, state)
