trainable: train.py:train
space: {lr: [0.001, 0.01, 0.1, 0.2, 0.3, 0.4], seed: [0, 1, 2]}
search: {sampler: random, trials: 4}
objective: {metric: accuracy, mode: max}
