trainable: train.py:train
space: {lr: [0.001, 0.01], fold: [0, 1, 2]}
objective: {metric: accuracy, mode: max}
