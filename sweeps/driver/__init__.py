"""The driver: decides what runs next, and is the only writer of the journal."""
