"""The files and folders that decide a score: which they are, what they hold, and who has changed them."""
