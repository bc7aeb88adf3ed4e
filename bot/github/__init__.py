"""The pull request check. `commits` chooses what to measure, and `publish` posts the verdict."""
