# The throughput of a Llama in an interleaved pipeline: 4 stages, each with 2 runs of layers.
name: llama_pipeline
trainable: causal_lm
backend: megatron

params:
  lr: 3e-5
  min_lr: 3e-6
  warmup_steps: 30
  weight_decay: 0.01
  clip_norm: 0
  batch_size: 4
  log_interval: 1

space:
  micro_batch_size: [1]
  recompute: [false, true]

parallel: {pipeline: 4, virtual_pipeline: 2}
objective: {metric: tokens_per_second, mode: max, at: best}
prune: none

profiles:
  small:
    when: cpus > 0
    resources: {device: cpu}
    params:
      model: {family: llama, layers: 8, hidden: 32, heads: 4}
      data: generated
      max_length: 32
      lr: 3e-3
      warmup_steps: 1
      steps: 8
      eval_examples: 4

  # The first 8 layers of Llama 2 13B, from scratch.
  full:
    resources: {device: gpu}
    params:
      model: {family: llama, layers: 8, hidden: 5120, heads: 40, ffn: 13824, vocab: 32000}
      data: data/corpus.bin   # tokenised for Llama; give yours with --set params.data=FILE
      max_length: 4096
      steps: 1000
      precision: bf16
      eval_examples: 40
    checkpoint: {keep: 0}
