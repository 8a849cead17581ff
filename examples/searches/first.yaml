trainable: train.py:train
space:
  lr: [1e-4, 1e-3]
  width: [64, 128, 256]
objective:
  metric: accuracy
  mode: max
  require: ["latency_ms < 20"]
limits: {concurrent: 1}   # one trial at a time
