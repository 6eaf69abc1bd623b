"""The real gym, Tianshou and ElegantRL packages. Run with `nox -s real_envs`."""
