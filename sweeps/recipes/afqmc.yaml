# A grid over learning rate, batch size and epochs for a tensor-parallel BERT on AFQMC,
# the Chinese question-matching task of CLUE.
name: afqmc
trainable: pair_classification
backend: deepspeed

params:
  model: google-bert/bert-base-chinese
  data: afqmc
  seed: 1234
  lowercase: true
  max_length: 128
  warmup_fraction: 0.065
  weight_decay: 0.1
  log_interval: 10
  eval_interval: 800

space:
  lr: [1e-5, 2e-5, 3e-5]
  batch_size: [32, 16]
  epochs: [3, 5, 8]

parallel: {tensor: 2}
objective: {metric: accuracy, mode: max}

profiles:
  # The pretrained model on all of AFQMC.
  gpu:
    when: gpus > 0
    resources: {device: gpu}
    params: {precision: fp16}
    parallel:
      tensor: {up_to: 2}

  # Minutes on a laptop, with no download: a small fresh BERT on generated pairs.
  demo:
    when: gpus == 0
    resources: {device: cpu}
    params:
      model: {layers: 1, hidden: 64, heads: 4}
      data: generated
      dropout: 0
    space:
      lr: [5e-4, 1e-3, 2e-3]

  # All of AFQMC on CPUs. A model this small does not beat the majority class, so AUC ranks the trials.
  cpu:
    resources: {device: cpu}
    params:
      model: {layers: 2, hidden: 64, heads: 4}
      dropout: 0
      log_interval: 50
    space:
      lr: [2.5e-4, 5e-4, 7.5e-4]
    objective: {metric: auc, mode: max, at: best}

  # A 10-billion-parameter BERT from your own Megatron checkpoint. Give its paths with --set.
  10b:
    backend: megatron
    resources: {device: gpu}
    params:
      model: {family: megatron-bert, layers: 48, hidden: 4096, heads: 64, positions: 512}
      checkpoint: ./bert-10b
      vocab_file: bert-vocab.txt
      precision: fp16
    parallel: {tensor: 8}

  # The layout of `10b` on CPU ranks, with a small fresh model and generated pairs.
  10b-small:
    backend: megatron
    resources: {device: cpu}
    params:
      model: {family: megatron-bert, layers: 1, hidden: 32, heads: 8}
      data: generated
      batch_size: 32
      epochs: 1
    space:
      lr: [1e-3, 3e-3]
    parallel: {tensor: 8}
