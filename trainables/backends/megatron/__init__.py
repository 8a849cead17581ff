"""The Megatron backend: the models, DDP, optimiser, schedules and checkpoints of megatron-core."""
