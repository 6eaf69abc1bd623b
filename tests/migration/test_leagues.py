"""Many policies. `benchmarks/policies.py` has the times."""

import pytest

import compat
from benchmarks.policies import ENV, first_policy, league
from rllib_compat_guest import live
from rllib_compat_guest.runtime import stop_algorithm

pytestmark = pytest.mark.usefixtures("local_ray")


def test_few_modules_override_the_config_and_the_report_names_each_value_that_gave_way(tmp_path):
    from ray.rllib.algorithms.algorithm import Algorithm

    league(8, tmp_path / "old", is_new=False)
    report = compat.migrate(
        tmp_path / "old",
        tmp_path / "new",
        replacements={"env": ENV},
        policy_mapping_fn=first_policy,
    )
    algorithm = Algorithm.from_checkpoint(str(tmp_path / "new"))
    view = live.view(algorithm)
    found = {it: view.coefficients(it)["KL coefficient"].value for it in view.policy_ids()}
    stop_algorithm(algorithm)
    assert len(algorithm.config.algorithm_config_overrides_per_module) == 4
    saved = {f"policy_{number}": pytest.approx(0.01 * (number + 1)) for number in range(8)}
    changed = {name for name in saved if found[name] != saved[name]}
    assert changed == {it.policy for it in report.lost if it.what == "KL coefficient"}
    assert len(changed) == 3
