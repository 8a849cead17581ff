# `stored` is this sweep in format 1, interrupted in its second trial. It must never be written again.
trainable: train.py:train
space: {x: [1, 2, 3]}
objective: {metric: loss, mode: min}
prune: none
