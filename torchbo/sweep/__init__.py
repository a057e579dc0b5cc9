"""The Hydra sweeper: from a config to a study, and from a study's trials to processes."""
