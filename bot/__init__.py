"""Tells a PyTorch project whether a change made it slower. Start reading at `bot.compare`."""
