# An `rllib train` file as Ray 1.13 took it.
pendulum:
    run: PPO
    env: Pendulum-v1
    stop:
        episode_reward_mean: -400
    config:
        framework: tf
        num_workers: 2
        num_sgd_iter: 6
        sgd_minibatch_size: 64
        train_batch_size: 512
        lr_schedule: [[0, 3e-4], [100000, 1e-5]]
        horizon: 150
        observation_filter: MeanStdFilter
        model:
            fcnet_hiddens: [64, 64]
