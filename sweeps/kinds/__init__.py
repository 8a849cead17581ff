"""The kinds of trainable: a built-in task, a function and a command. The rest of sweep sees one interface."""
