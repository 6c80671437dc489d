"""ReLU networks: import, export and training."""
