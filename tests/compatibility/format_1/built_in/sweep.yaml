trainable: pair_classification
params:
  model: {layers: 1, hidden: 4, heads: 1, positions: 16}
  data: data
  max_length: 16
  batch_size: 4
  steps: 4
space: {lr: [0.01, 0.02]}
prune: none
objective: {metric: eval_loss, mode: min}
