defaults:
  - accelerator
  - _self_

hydra:
  sweeper:
    n_trials: 100
    # Each trial gets measure=training or measure=hardware. Their costs are learned from their run times.
    groups:
      training: [error]
      hardware: [time_us, area_mm2, power_mw]
