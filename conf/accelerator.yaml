defaults:
  - _self_
  - override hydra/sweeper: torchbo

seed: 0
measure: all
layers: 1
units: 32
activation: relu
bits: 8
lr: 1e-2

hardware:
  _target_: hardware.estimate  # an analytical model; name a simulator's function here instead
  partition: 4
  unroll: 8

trainer:
  max_epochs: 15
  accelerator: cpu
  logger: false
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false

hydra:
  callbacks:
    front: {_target_: picture.DrawFront}
  sweeper:
    objectives: {error: minimize, time_us: minimize}
    constraints: ["area_mm2 <= 0.08", "power_mw <= 10"]
    thresholds: {error: 0.2}
    n_trials: 60
    n_jobs: 2
    params:
      layers: int(interval(1, 3))
      units: tag(log, int(interval(5, 300)))
      activation: relu,tanh,gelu
      bits: 2,3,4,5,8,16
      lr: tag(log, interval(1e-3, 1e-1))
      hardware.partition: 1,2,4,8,16,32
      hardware.unroll: 1,2,4,8,16,32
