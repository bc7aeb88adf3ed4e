"""A report as people read it. `view` decides what is said; `terminal` and `markdown` only lay it out."""
