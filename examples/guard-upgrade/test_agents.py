"""Every fixture under agents/ must restore in the installed Ray, as it is and after migration."""

from compat.pytest_plugin import checkpoint_tests

test_agents = checkpoint_tests("agents", trust=True, expectations="known-failures.toml")
