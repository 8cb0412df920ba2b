"""A configuration that changes while the daemon runs."""


def test_sighup_takes_a_good_configuration_and_keeps_the_old_over_a_bad_one(shop):
    shop.stages["staging"]["approve"] = True
    shop.start("staging")
    shop.daemon.config_path.write_text("projects:\n  shop:\n    remoet: x\n")
    assert "darn.yaml:3" in shop.reload(write=False)
    id = shop.report()
    shop.reach("waiting", id)

    shop.stages["staging"]["approve"] = False
    assert "reloaded" in shop.reload()
    shop.reach("promoted", id)


def test_a_stage_is_undone_even_after_its_project_left_the_configuration(shop, darn):
    shop.start("dev", "staging")
    before = shop.targets()
    id = shop.report()
    shop.reach("promoted", id)
    shop.daemon.config["projects"] = {}
    shop.reload()
    darn("rollback", id)
    assert shop.targets() == before
