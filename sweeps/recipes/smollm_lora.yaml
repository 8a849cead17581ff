# LoRA on a small chat model: learning rate against rank. Give your own chats with --set params.data=FILE.
name: smollm_lora
trainable: causal_lm

params:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  data: generated_chats
  split: 9,1
  max_length: 1024
  lora: {targets: all-linear}
  warmup_fraction: 0.1
  weight_decay: 0
  prompts: [Bo gave Dee a key.]
  sample_tokens: 32

objective: {metric: eval_loss, mode: min}

profiles:
  gpu:
    when: gpus > 0
    resources: {device: gpu}
    params: {batch_size: 32, micro_batch_size: 8, epochs: 2}
    space:
      lr: [1e-4, 3e-4, 1e-3, 3e-3]
      lora.rank: [4, 16, 64]

  cpu:
    when: gpus == 0
    resources: {device: cpu}
    params: {batch_size: 8, steps: 30, eval_examples: 16}
    space:
      lr: [1e-4, 1e-3, 3e-3]
      lora.rank: [4, 16]
