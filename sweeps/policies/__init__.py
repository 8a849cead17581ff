"""The pruning policies: which trials stop, pause and go on. They need neither Ray nor a sweep folder."""
