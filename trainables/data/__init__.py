"""Reading, fetching, tokenising and batching data. Nothing here imports torch."""
