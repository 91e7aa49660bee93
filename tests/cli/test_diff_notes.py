"""What an empty diff did not look at is told."""

import json
import shutil

from tests.cli.test_show import EXAMPLE, run


def test_two_models_without_their_checkpoints(tmp_path):
    folder = str(shutil.copytree(EXAMPLE, tmp_path / "m", ignore=lambda *_: ["variables"]))
    assert "no variables were compared" in run("diff", folder, folder).stderr
    assert json.loads(run("diff", folder, folder, "--json").stdout)["notes"]
    assert not run("diff", folder, folder, "--no-variables").stderr
    assert not run("diff", EXAMPLE, EXAMPLE).stderr


def test_a_model_from_standard_input_does_not_lack_the_assets(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "m")
    (folder / "assets").mkdir(exist_ok=True)
    (folder / "assets" / "words.txt").write_text("a")
    data = (folder / "saved_model.pb").read_bytes()
    result = run("diff", str(folder), "-", "--no-variables", stdin=data)
    assert (result.exit_code, result.stdout) == (0, "No differences.\n")
    assert "assets could not be read" in result.stderr
