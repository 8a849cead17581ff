command: train.py ${config}
base_config: base.json
space: {optim.lr: [1, 2, 4], fold: [0, 1, 2, 3]}
objective: {metric: val_loss, mode: min}
limits: {concurrent: 1}
