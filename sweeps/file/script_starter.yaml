# yaml-language-server: $schema=sweep.schema.json
#
# Name your script, its settings and the metric that it prints. Paths start from this file's folder.
# `sweep plan FILE` lists the trials; `sweep run FILE` runs those that are missing.

command: train.py ${args} --output_dir ${trial_dir}   # `${args}` is each parameter as `--name value`
# For a Hydra app, use `${overrides}`. For a script that reads a file, `${config}` with:
# base_config: config.yaml

# launcher: torchrun             # for several ranks a trial
# ranks: 4

space:                           # what is searched
  lr: [1e-5, 1e-4, 1e-3]         # a list is a choice; also {loguniform: [a, b]}, {uniform: [a, b]}, {int: [a, b]}

objective: {metric: eval_loss, mode: min}   # `sweep parse LOG` shows the names that are read from a log
search: {sampler: grid}          # or {sampler: tpe, trials: 20}, or random
prune: auto                      # stops weak trials early; or none
