trainable: train.py:train
space:
  lr: {loguniform: [1e-5, 1e-2]}
  width: {int: [32, 512], log: true}
objective: {metric: accuracy, mode: max, require: ["latency_ms < 20"]}
search:
  sampler: tpe
  trials: 60
  start: [{lr: 3e-4, width: 160}, {width: 192}]
  learn_from: [runs/first]
  target: 0.895
  patience: 20
limits: {concurrent: 1}
