# For `sweep check`: one GPT under many layouts, each of which must give the loss of a single rank.
name: layouts
trainable: causal_lm
backend: megatron

params:
  steps: 10
  dropout: 0
  precision: fp32
  batch_size: 16
  log_interval: 1
  eval_examples: 16

objective: {metric: eval_loss, mode: min}
limits: {retries: 0}
checkpoint: {keep: 0}

cases:
  single: {}
  data:
    parallel: {data: 8}
    expect: &like_single
      loss: {equals: single, tolerance: 1e-5}
      eval_loss: {equals: single, tolerance: 1e-5}
  zero2: {backend: deepspeed, parallel: {data: 8, zero: 2}, expect: *like_single}
  zero3: {backend: deepspeed, parallel: {data: 8, zero: 3}, expect: *like_single}
  tensor4_pipeline2: {parallel: {tensor: 4, pipeline: 2}, expect: *like_single}
  tensor4_pipeline2_sequence: {parallel: {tensor: 4, pipeline: 2, sequence: true}, expect: *like_single}
  tensor8: {parallel: {tensor: 8}, expect: *like_single}
  tensor8_sequence: {parallel: {tensor: 8, sequence: true}, expect: *like_single}
  pipeline8_interleaved:
    parallel: {pipeline: 8, virtual_pipeline: 2}
    params: {recompute: true}
    expect: *like_single
  tensor2_zero1: {parallel: {tensor: 2, data: 4, zero: 1}, expect: *like_single}
  finetune:
    trainable: pair_classification
    params: {eval_examples: null}
    objective: {metric: accuracy, mode: max}
  wikitext:
    params: {steps: 0}
    objective: {metric: wikitext_perplexity}
  lambada:
    params: {steps: 0}
    objective: {metric: lambada_accuracy, mode: max}

profiles:
  small:
    when: cpus > 0
    resources: {device: cpu}
    params:
      model: {family: gpt2, layers: 16, hidden: 16, heads: 8}
      data: generated
      max_length: 32
      lr: 1e-3
      steps: 4
    cases:
      data: {parallel: {data: 2}}
      zero2: {parallel: {data: 2}}
      zero3: {parallel: {data: 2}}
      tensor2_zero1: {parallel: {data: 2}}
      wikitext: {params: {wikitext: generated}}
      lambada: {params: {lambada: generated}}

  # On 8 GPUs, with its files under data/. To move one case's: --set cases.NAME.params.data=PATH.
  full:
    resources: {device: gpu}
    params:
      model: {family: gpt2, layers: 16, hidden: 1024, heads: 16, vocab: 50304}
      tokenizer: openai-community/gpt2
      data: data/wikitext-103/wiki.train.tokens
      max_length: 1024
      micro_batch_size: 2
    cases:
      finetune: {params: {model: openai-community/gpt2-medium, data: data/glue/WNLI, max_length: 128}}
      wikitext:
        params: {model: openai-community/gpt2-medium, wikitext: data/wikitext-103/wiki.valid.tokens, eval_examples: null}
      lambada:
        params: {model: openai-community/gpt2-medium, lambada: data/lambada_test.jsonl, eval_examples: null}
