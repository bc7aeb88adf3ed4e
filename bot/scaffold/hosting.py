"""Tells from a clone's remotes whether the repository is on GitHub."""

import re

from bot.project.git import Repository, git

_HOST = re.compile(r"(?:[\w+]+://)?(?:[^/@]+@)?([\w.-]{2,})(?::|(?<=[\w])/)")


def remote_hosts(repository: Repository) -> list[str]:
    """The hosts of the remotes, without any password. A remote that is a local folder has none."""
    urls = (line.split()[1] for line in git(repository.root, "remote", "--verbose").splitlines() if " " in line)
    return sorted({match[1] for url in urls if ":" in url and (match := _HOST.match(url)) and match[1] != "file"})


def may_be_on_github(repository: Repository) -> bool:
    """An Enterprise Server can have any name, so existing workflows count too. So does having no remote yet."""
    hosts = remote_hosts(repository)
    has_workflows = (repository.root / ".github/workflows").is_dir()
    return not hosts or has_workflows or any("github" in host or host.endswith(".ghe.com") for host in hosts)
