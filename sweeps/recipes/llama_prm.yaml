# A process reward model: a Llama that judges each step of a solution, in a pipeline of 8 stages.
name: llama_prm
trainable: process_reward
backend: megatron

params:
  placeholder: ки
  reward_tokens: ["+", "-"]
  schedule: cosine
  min_lr: 1e-7
  warmup_fraction: 0.01
  betas: [0.9, 0.95]
  weight_decay: 0
  dropout: 0
  log_interval: 1

space:
  lr: [1e-6]

parallel: {pipeline: 8}
objective: {metric: loss, mode: min}

profiles:
  small:
    when: cpus > 0
    resources: {device: cpu}
    params:
      model: {family: llama, layers: 8, hidden: 32, heads: 4}
      data: generated
      batch_size: 32
      micro_batch_size: 8
      steps: 10
    space:
      lr: [1e-3, 3e-3]

  # Llama 2 7B. Give your own checkpoint, tokenizer and data with --set.
  full:
    resources: {device: gpu}
    params:
      model: {family: llama, layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 32000}
      checkpoint: ./llama-2-7b-megatron
      tokenizer: ./llama-2-7b
      data: data/math_shepherd.jsonl
      split: 100,0,0
      max_length: 4096
      batch_size: 256
      micro_batch_size: 8
      steps: 2000
      precision: bf16
