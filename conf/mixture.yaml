defaults:
  - _self_
  - override hydra/sweeper: torchbo

mixture:
  n_components: 3
  covariance_type: diag
  weight_concentration_prior: 1.0
  reg_covar: 1e-3
  max_iter: 500
  random_state: 0

hydra:
  sweeper:
    objectives: {log_likelihood: maximize, stored_numbers: minimize}
    n_trials: 40
    params:
      mixture.n_components: int(interval(1, 10))
      mixture.covariance_type: spherical,diag,tied,full
      mixture.weight_concentration_prior: tag(log, interval(1e-3, 1e3))
      mixture.reg_covar: tag(log, interval(1e-4, 1))
