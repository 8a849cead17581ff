# A Llama on long sequences: 4 tensor ranks, with each sequence split over 2 context ranks.
# DeepSpeed's Ulysses runs this very layout on CPUs. Megatron's context parallelism needs TransformerEngine.
name: llama_long_context
trainable: causal_lm
backend: deepspeed

params:
  split: 949,50,1
  min_lr: 1e-6
  warmup_fraction: 0.01
  weight_decay: 0.01
  batch_size: 4
  micro_batch_size: 2
  steps: 3
  log_interval: 1
  eval_examples: 4

space:
  lr: [1e-5]

parallel: {tensor: 4, context: 2}
objective: {metric: loss, mode: min}

profiles:
  small:
    when: cpus > 0
    resources: {device: cpu}
    params:
      model: {family: llama, layers: 2, hidden: 32, heads: 8}
      data: generated
      max_length: 256
    space:
      lr: [1e-3, 1e-2]

  # Llama 7B, from scratch.
  full:
    resources: {device: gpu}
    params:
      model: {family: llama, layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 32000}
      data: data/corpus.bin   # tokenised for Llama; give yours with --set params.data=FILE
      max_length: 16384
      precision: bf16
      recompute: true
