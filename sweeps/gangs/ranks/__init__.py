"""The code inside a rank that runs a function or a built-in task, and the forkserver that starts it."""
