# @package _global_

# The shape of lightning-hydra-template's sweep file, with the sweeper's name changed and its _target_ line deleted.
defaults:
  - override /hydra/sweeper: torchbo

hydra:
  mode: "MULTIRUN"
  sweeper:
    storage: null
    study_name: null
    n_jobs: 1
    direction: maximize
    n_trials: 4
    sampler:
      _target_: optuna.samplers.TPESampler
      seed: 1234
      n_startup_trials: 10
    params:
      x: interval(0.0001, 0.1)
      n: choice(32, 64, 128, 256)
