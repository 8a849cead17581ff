# yaml-language-server: $schema=sweep.schema.json
#
# `sweep plan FILE` lists the trials; `sweep run FILE` runs those that are missing.
# Paths start from this file's folder.

trainable: pair_classification   # built in; or a function of your own, such as train.py:train
# For a script that stays as it is, give `command` and `launcher` in its place, or try `sweep import`.

params:                          # the same in every trial
  model: {layers: 1, hidden: 64, heads: 4}   # a fresh BERT; or a Hugging Face name or folder
  data: generated                # a toy task; or afqmc, a folder, or {train: a.csv, dev: b.csv}
  # columns: {text: question1, pair: question2, label: is_duplicate}
  epochs: 5
  log_interval: 20

space:                           # what is searched
  lr: [1e-3, 4e-3]               # a list is a choice; also {loguniform: [a, b]}, {uniform: [a, b]}, {int: [a, b]}
  batch_size: [16, 32]           # the global batch, however many ranks share it

# where: ["lr * batch_size < 0.1"]   # leaves out the points that break it

objective: {metric: accuracy, mode: max}   # with `at: best`, a trial's best value counts in place of its last
search: {sampler: grid}          # or {sampler: tpe, trials: 20}, or random
prune: auto                      # stops weak trials early; or none
parallel: {tensor: 1}            # ranks that share one model; also `data` and `zero`

profiles:                        # merged over the rest by `--profile NAME`
  pretrained:
    params: {model: google-bert/bert-base-chinese, data: afqmc, epochs: 3}
    space:
      lr: [1e-5, 2e-5, 3e-5]
