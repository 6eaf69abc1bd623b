"""The lines that `migrate` prints, with this project's limit and folder."""

import os

from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm

path = os.path.abspath("migrated")
algorithm = Algorithm.from_checkpoint(path)
trainable, config = type(algorithm), algorithm.config.to_dict()
config.pop("class", None)
start = algorithm.iteration
algorithm.stop()
analysis = tune.run(
    trainable,
    config=config,
    restore=path,
    stop={"num_env_steps_sampled_lifetime": 2400},
    checkpoint_at_end=True,
    storage_path=os.path.abspath("resumed"),
    verbose=0,
)
last = analysis.trials[0].last_result
print(f"From iteration {start} to {last['training_iteration']}.")
