"""The DeepSpeed backend: Hugging Face models under AutoTP, ZeRO, a pipeline or Ulysses."""
