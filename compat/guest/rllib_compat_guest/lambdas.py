"""The lambdas in the scenarios' configs.

They stay lambdas on purpose. cloudpickle saves a lambda as bytecode, as it does with users' own,
and so a checkpoint that holds one does not name this module.
"""
# ruff: noqa: E731

from __future__ import annotations

from rllib_compat_guest.releases import since

by_agent_alone = lambda agent_id: "learner" if agent_id == "left" else "rival"
by_agent = lambda agent_id, episode=None, worker=None, **kwargs: (
    "learner" if agent_id == "left" else "rival"
)

if since("2.10"):
    from ray.rllib.connectors import env_to_module
    from ray.rllib.connectors.env_to_module.flatten_observations import FlattenObservations
    from ray.rllib.connectors.env_to_module.mean_std_filter import MeanStdFilter

    normalize = lambda env, spaces=None, device=None: MeanStdFilter()
    flatten = lambda env, spaces=None, device=None: FlattenObservations()

    if not since("2.31"):  # it worked on the batch then, not on the episodes
        _Add = env_to_module.AddObservationsFromEpisodesToBatch
        _Write = env_to_module.WriteObservationsToEpisodes
        flatten_in_batch = lambda env: [_Add(), FlattenObservations(), _Write()]
    else:  # for that release's config dict, where a later one is given it
        flatten_in_batch = flatten
