import json
import subprocess
import sys

import pytest

from helpers import ROOT
from urnlda import SettingsError
from urnlda.cli import main
from urnlda.cli.arguments import build_parser, settings_layers
from urnlda.settings import resolve
from urnlda.tables.registry import TABLES

TRAIN = ["train", "--events", "e", "--output", "o"]


def from_flags(*flags):
    return resolve(*settings_layers(build_parser().parse_args([*TRAIN, *flags])))


def test_flags_win_over_set_which_wins_over_the_file(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(
        "\ufeff[model]\ntopics = 3\nbeta = 0.5\nalpha_sum = 2\n[events]\nsince = 2024-01-31"
    )
    flags = ["--config", str(config), "--set", "model.topics=4", "--set", "model.beta=0.25"]
    settings = from_flags(*flags, "--topics", "5", "--set", "events.user_col=007")
    assert (settings.model.topics, settings.model.beta, settings.model.alpha_sum) == (5, 0.25, 2)
    assert (settings.events.user_col, settings.events.since.day) == ("007", 31)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "model.topcs=5"], "Did you mean 'model.topics'?"),
        (["--set", "sweeps=5"], "Did you mean 'training.sweeps' or 'tune.sweeps'?"),
        (["--set", "model.topics"], "has no value"),
        (["--topics", "0"], "model.topics cannot be '0'"),
        (["--topics", "many"], "model.topics cannot be 'many'"),
        (["--topics", "20001"], "20,000"),
        (["--set", "model.beta=nan"], "model.beta"),
        (["--engine", "local", "--set", "training.exchange=partial"], "need the spark engine"),
        (["--engine", "gpu"], "'spark' or 'local'"),
        (["--since", "01/02/2024"], "2024-03-31"),
        (["--since", "2024-02-01", "--until", "2024-01-01"], "must be before until"),
        (["--set", "events.timezone=Mars/Base"], "Europe/London"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--topix", "3"], "--topix"),
        (["--event-col", "action"], "events.types.purchase=1"),
        (["--set", "events.types=view"], "events.types.purchase=4"),
        (["--set", "events.types.view=-2"], "events.types.view cannot be '-2'"),
        (["--set", "events.types.view=1", "--set", "events.types.View=2"], "letter case"),
        (["--set", 'csv.delimiter=a"'], "may not hold a quote"),
        (["--set", "csv.encoding=rot13"], "windows-1252"),
    ],
)
def test_a_wrong_setting_exits_2_with_one_message(flags, message, capsys):
    assert main([*TRAIN, *flags]) == 2
    said = capsys.readouterr().err
    assert message in said
    assert said.count("\n") == 1


def test_a_flag_that_is_given_twice_warns_and_the_last_wins(caplog):
    assert from_flags("--edges=a", "--edges=b", "--set=model.beta=1", "--topics=3")
    assert not caplog.text
    assert from_flags("--topics=3", "--topics=4").model.topics == 4
    assert "--topics is given twice. Using '4', and not '3'" in caplog.text


def test_event_types_from_a_file_and_from_flags_are_merged(tmp_path):
    (tmp_path / "types.toml").write_text('[events.types]\nview = 1\n"Order Done" = 2')
    flags = ["--set=events.types.Order Done=4", "--set=events.types.cart.add=2"]
    types = from_flags(f"--config={tmp_path}/types.toml", *flags).events.types
    assert types == {"view": 1, "Order Done": 4, "cart.add": 2}


def test_true_is_not_a_number():
    with pytest.raises(SettingsError, match=r"model\.topics"):
        resolve({"model": {"topics": True}})


def test_the_example_settings_are_valid():
    assert resolve(ROOT / "conf/example.toml").model.topics == "auto"


@pytest.mark.parametrize("table", TABLES)
def test_published_schemas_equal_the_code(table):
    assert json.loads((ROOT / f"schemas/{table}.json").read_text()) == TABLES[table].schema()


def test_generated_documents_are_current():
    checked = subprocess.run([sys.executable, ROOT / "scripts/generate.py", "--check"], text=True)
    assert checked.returncode == 0
