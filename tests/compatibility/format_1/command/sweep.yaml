command: train.py ${x} ${trial_dir} --config base.yaml
space: {x: {uniform: [0, 1]}}
search: {sampler: tpe, trials: 3}
prune: none
objective: {metric: loss, mode: min}
