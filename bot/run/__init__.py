"""One tree by itself: `bot run` and `bot list`."""
