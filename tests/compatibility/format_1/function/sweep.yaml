trainable: train.py:train
space: {x: [1, 2, 3, 4, 5, 6]}
objective: {metric: loss, mode: min}
env: {MODE: plain}
