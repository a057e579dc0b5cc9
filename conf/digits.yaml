defaults:
  - _self_
  - override hydra/sweeper: torchbo

seed: 0
batch_size: 64

model:
  layers: 2
  units: 64
  activation: relu
  dropout: 0.1
  lr: 1e-3

trainer:
  max_epochs: 30
  accelerator: cpu
  logger: false
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false

hydra:
  sweeper:
    objectives: {val_loss: minimize}
    n_trials: 40
    n_jobs: 2
    params:
      model.layers: int(interval(1, 4))
      model.units: 16,32,64,128,256
      model.activation: relu,gelu,tanh
      model.dropout: interval(0, 0.5)
      model.lr: tag(log, interval(1e-4, 1e-1))
