"""Which trial runs next: the queue, the sampler that fills it, added trials, and when a search ends."""
