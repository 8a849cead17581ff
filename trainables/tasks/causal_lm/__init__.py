"""Pretrains or finetunes a language model."""
