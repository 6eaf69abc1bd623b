"""Doing what `inspect` prints, as a user who knows only their own env and code would."""

import json
import re
import shlex
from pathlib import Path

import pytest

import compat
from compat.cli.main import main
from compat.fixtures import Fixture
from compat.policy.stored_forms import space_as_json
from compat.user_code import resolve

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = {
    f"{it.parent.parent.name}/{it.parent.name}": it.parent
    for folder in ("checkpoints", "tests/migration/fixtures")
    for it in sorted((ROOT / folder).glob("*/*/manifest.json"))
}
SAMPLES = (
    "agent-state-2018",
    "flat-weights/checkpoint_200",
    "new-api-missing-env",
    "tf-0.8-no-config",
    "tf-0.8-trial",
)


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    return ended.value.code or 0, out, err


def printed_advice(capsys, path):
    """For each verb, the command as it stands in the terminal, or None after a "no"."""
    status, text, errors = run(capsys, "inspect", path)
    assert status == 0, errors
    answers = dict(re.findall(r"^  can (act|export|migrate) +(.*)", text, re.MULTILINE))
    assert list(answers) == ["act", "export", "migrate"]
    said = {verb: it.partition(": ") for verb, it in answers.items()}
    return {verb: None if word == "no" else rest for verb, (word, _, rest) in said.items()}, text


def _spaces(manifest, text):
    """The env's own spaces. Of a stranger's checkpoint there is only the printed template."""
    if not manifest:
        return json.JSONDecoder().raw_decode(text.partition("to fill in:")[2].strip())[0]
    env = resolve(":".join(manifest["env"].rsplit(".", 1)))(manifest["config"].get("env_config"))
    return {
        side: space_as_json(getattr(env, side)) for side in ("observation_space", "action_space")
    }


def _filled(command, manifest, text):
    """The command with the user's own values for the words in capitals."""
    if "FILE" in command:
        Path("spaces.json").write_text(json.dumps(_spaces(manifest, text)))
    own = manifest.get("migrate", {}).get("set", {})
    for key, value in own.items():
        command = command.replace(f"{key}=MODULE:NAME", f"{key}={value}")
        command = command.replace(f"{key}': 'MODULE:NAME", f"{key}': '{value}")
    command = command.replace("MODULE:FACTORY", own.get("env", "MODULE:FACTORY"))
    return command.replace("FILE", "spaces.json").replace("--algorithm NAME", "--algorithm PPO")


def follow(capsys, path, manifest):
    """Each command that is promised must work, and each that is denied must be refused."""
    advice, text = printed_advice(capsys, path)
    if advice["act"]:
        policy = eval(_filled(advice["act"], manifest, text), {"compat": compat})
        policy.observation_space.seed(0)
        assert policy.action_space.contains(policy.act(policy.observation_space.sample()))
    else:
        with pytest.raises(compat.CompatError) as refusal:
            compat.load_policy(path)
        assert refusal.value.exit_status == 1
    for verb, out in (("export", "denied.onnx"), ("migrate", "denied")):
        if advice[verb]:
            program, *arguments = shlex.split(_filled(advice[verb], manifest, text))
            status, _, errors = run(capsys, *arguments)
            assert (program, status) == ("rllib-compat", 0), errors
        else:
            status, _, errors = run(capsys, verb, path, "-o", out)
            assert status == 1 and "all that is needed" not in errors
    return advice


def follow_fixture(capsys, name):
    """With its probe and its manifest taken away. It unpacks into the working folder."""
    fixture = Fixture.open(FIXTURES[name])
    return follow(capsys, fixture.unpack(Path.cwd() / "my run"), fixture.manifest)
