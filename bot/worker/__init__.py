"""Runs in the measured interpreter, on Python 3.10 and later, with only the standard library and torch.

`boot.py` loads this package under another name, as the measured project may have a `bot` of its own.
Imports inside it are therefore relative.
"""
