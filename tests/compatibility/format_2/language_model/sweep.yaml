trainable: causal_lm
params: {model: {layers: 1, hidden: 4, heads: 1}, data: d.jsonl, split: "8,2", max_length: 16, steps: 2}
checkpoint: {keep: 0}
objective: {metric: eval_loss, mode: min}
