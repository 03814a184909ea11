import re
import shlex

from helpers import ROOT
from urnlda.cli import main


def test_the_guides_examples_run_and_find_the_campers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide, made = (ROOT / "docs/guide.md").read_text(), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if language == "sh":
            assert main(shlex.split(code.replace("\\\n", ""))[1:]) == 0
        else:
            exec(code, made)
    assert len(made["audience"]) == made["topics"].set_index("topic_id").n_users[made["camping"]]
    assert made["look_alikes"].index.isin(made["audience"]).all()
    assert made["missions"].topic_id.nunique() == 6
