"""Settings: what they default to, how they are overridden, and what a mistake is told."""

import os
from decimal import Decimal

import pytest

from uptier import Client
from uptier.config import load_config
from uptier.errors import ConfigError
from uptier.ladder import build_ladder

TIER = '[[tiers]]\nname = "A"\nprovider = "anthropic"\nmodel = "claude-sonnet-5-6"\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "uptier.toml"


def test_the_default_tiers_follow_the_key(file):
    with_key, without = load_config(environ={"ANTHROPIC_API_KEY": "k"}), load_config(environ={})

    assert [tier.model for tier in with_key.tiers] == ["claude-haiku-5-5", "claude-sonnet-5-6"]
    assert [(tier.local, tier.constrained, tier.rates[0].output) for tier in build_ladder(without)] == [
        (True, True, 0)
    ] * 2


def test_variables_override_the_file_however_it_was_saved(file):
    file.write_bytes(
        ("\ufefftenant = '한빛'\n[caps]\nmodel_calls = 7\n" + TIER).replace("\n", "\r\n").encode()
    )
    variables = {
        "UPTIER_CAPS__BUDGET_USD": "0.1",
        "UPTIER_TIERS__0__EFFORT": "low",
        "UPTIER_TOOLS": '["a"]',
        "UPTIER_PORT": "80",
    }

    config = load_config(environ=variables)

    assert (config.tenant, config.caps.model_calls, config.caps.budget_usd) == ("한빛", 7, Decimal("0.1"))
    assert (config.tiers[0].effort, config.tools) == ("low", ["a"])


def test_a_variable_for_a_tier_that_is_not_set_is_named():
    with pytest.raises(ConfigError, match="UPTIER_TIERS__0__MODEL changes a tier, but none is set"):
        load_config(os.devnull, {"UPTIER_TIERS__0__MODEL": "claude-haiku-5-5"})


def test_a_subfolder_has_its_projects_config(file, monkeypatch):
    file.write_text("[tenants.Default]\nlocal_only = true")
    (file.parent / "inner").mkdir()
    monkeypatch.chdir(file.parent / "inner")

    assert load_config().keeps_local("default")
    assert load_config(environ={"UPTIER_CONFIG": "/dev/null"}).path is None


def test_what_a_tool_module_prints_stays_out_of_stdout(file, capsys):
    file.write_text("tools = ['chatty']")
    file.with_name("chatty.py").write_text(
        "import uptier\nprint('loading')\n@uptier.tool\ndef f() -> int: ..."
    )

    Client().check_config()
    assert capsys.readouterr() == ("", "loading\n")


def test_a_misspelt_variable_is_caught(file):
    with pytest.raises(ConfigError, match="Did you mean UPTIER_DATABASE_URL"):
        load_config(environ={"UPTIER_DATABSE_URL": "postgresql://"})


def test_a_price_override_keeps_the_models_cache_discounts(file):
    file.write_text(TIER + "price = { input = 1, output = 4, cache_write_1h = 3 }")

    [rates] = build_ladder(load_config())[0].rates
    assert (rates.cache_read, rates.cache_write_5m, rates.cache_write_1h) == (
        Decimal("0.05"),
        Decimal("1.25"),
        3,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TIER.replace("model =", "modle ="),
            r"In tiers\[0\]: Unknown setting 'modle'. Did you mean 'model'\?",
        ),
        (TIER + "price = { input = 1, ouput = 1 }", "Did you mean 'output'"),
        ("[agents.analyst]\nmin_teir = 'A'", "Did you mean 'min_tier'"),
        ("[agents.analist]\nmin_tier = 'A'", "Did you mean 'analyst'"),
        ("[caps]\nbudget_usd = -1", "caps.budget_usd"),
        ("[[tiers]\n", "line 1"),
        (TIER.replace("5-6", "9-9"), "no price is known for 'claude-sonnet-9-9'"),
        (TIER.replace("anthropic", "openai"), "needs a base_url"),
        (TIER.replace("anthropic", "openai") + "base_url = 'http://127.0.0.1:8000/v1'", "no price is known"),
        (TIER + "tools = ['a']", "tools belongs at the top"),
        (TIER + "base_url = 'localhost:8000'", "must look like http://host"),
        (TIER + "api_key_env = 'sk-hunter2'", "not the key itself"),
        (TIER + TIER, "same name"),
        (TIER + "[agents.coder]\nmin_tier = 'B'", "min_tier of agents.coder: Unknown tier 'B'"),
        ("[agents.coder]\ntools = ['calculator']", "Did you mean 'calculate'"),
        ("[teams.small]\nagents = ['codr']", "Did you mean 'coder'"),
        ("tools = ['no_such_module']", "'no_such_module' cannot be imported"),
        ("tools = ['json']", "no function marked with @tool"),
        ("database_url = 'postgresql://me:hunter2@db/x'", "set both"),
        ("[databases]\nshop = 'mysql://me:hunter2@db/x'", "databases.shop"),
    ],
)
def test_a_mistake_gets_one_message_that_names_it(file, text, message):
    file.write_text(text)

    with pytest.raises(ConfigError, match=message) as caught:
        Client().check_config()
    assert "\n" not in str(caught.value) and "hunter2" not in str(caught.value)


def test_a_tool_module_that_submits_as_it_loads_is_stopped(file):
    file.write_text("tools = ['eager_script']")
    file.with_name("eager_script.py").write_text("from uptier import Client\nClient().submit('Again!')")

    with pytest.raises(ConfigError, match="__main__"):
        Client().check_config()
