"""act and Gitea, for a process that has only loopback."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.github.github_description import PROJECT, TOOLS
from tests.github.github_fixtures import write

ACTION = "example/opbench-bot@" + "1" * 40
GITEA = "http://127.0.0.1:3917"

_SETUP_UV = f"""
outputs: {{uv-path: {{value: "{Path(sys.executable).with_name("uv")}"}}}}
runs: {{using: composite, steps: [{{shell: bash, run: "true"}}]}}
"""
_UPLOAD_ARTIFACT = """
inputs: {name: {}, path: {}, overwrite: {}, if-no-files-found: {}}
outputs: {artifact-id: {value: "1"}}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        from=(${{ inputs.path }}) to="$ARTIFACTS/${{ inputs.name }}"
        rm -rf "$to" && mkdir "$to"
        if [ -d "$from" ]; then cp -rT "$from" "$to"; else cp "${from[@]}" "$to"; fi
"""
_DOWNLOAD_ARTIFACT = """
inputs: {name: {}, pattern: {}, path: {}}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        mkdir "${{ inputs.path }}"
        cp -r "$ARTIFACTS"/${{ inputs.pattern || format('{0}/.', inputs.name) }} "${{ inputs.path }}"
"""
_CACHE = """
inputs: {path: {}, key: {}, restore-keys: {}}
runs: {using: composite, steps: [{shell: bash, run: "true"}]}
"""
_GITEA_SETTINGS = """
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = 3917
ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class Act:
    """Runs a repository's workflows with this project's Action. The actions that need GitHub are stubs."""

    def __init__(self, folder, server_url, api_url, token):
        assert not Path("/proc/net/route").read_text().splitlines()[1:], "act may run only where there is no network"
        self.folder, self.server_url, self.api_url, self.token = folder, server_url, api_url, token
        self.artifacts = folder / "artifacts"
        self.artifacts.mkdir(parents=True)
        for name in ("bot", "bench_suite"):
            shutil.copytree(PROJECT / name, folder / "action" / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE", "opbench_bot.py"):
            shutil.copy(PROJECT / name, folder / "action")
        # There is no network, so the Action gets this interpreter, whose packages take the place of the pinned ones.
        action = re.sub(r"(?m)(?<= PYTHON: ).*", json.dumps(sys.executable), (PROJECT / "action.yml").read_text())
        write(folder, {"action/action.yml": action, "action/constraints.txt": ""})
        stubs = {"setup-uv/action.yml": _SETUP_UV, "upload-artifact/action.yml": _UPLOAD_ARTIFACT}
        stubs |= {"download-artifact/action.yml": _DOWNLOAD_ARTIFACT}
        stubs |= {f"cache/{step}/action.yml": _CACHE for step in ("restore", "save")}
        # The project's dependencies are in this interpreter too, so the workflow's own `uv` does nothing.
        write(folder, stubs | {"bin/uv": "#!/bin/sh\n"})
        (folder / "bin/uv").chmod(0o755)
        (folder / "bin/git-lfs").symlink_to(TOOLS / "bin/git-lfs")

    def _local_actions(self):
        yield f"--local-repository={ACTION}={self.folder / 'action'}"
        for word in (PROJECT / "action.yml").read_text().split():
            if word.startswith(("actions/", "astral-sh/")):
                path, _, commit = word.partition("@")
                owner, name = path.split("/")[:2]
                yield f"--local-repository={owner}/{name}@{commit}={self.folder / name}"

    def run(self, clone, event, payload, status=0):
        (self.folder / "event.json").write_text(json.dumps(payload))
        variables = {
            "GITHUB_REPOSITORY": "team/lib",
            "GITHUB_SERVER_URL": self.server_url,
            "GITHUB_API_URL": self.api_url,
            "ARTIFACTS": self.artifacts,
            # uv really builds and installs the bot, and finds what that needs here instead of in an index.
            "PYTHONPATH": sysconfig.get_path("purelib"),
            "UV_OFFLINE": 1,
        }
        command = [
            *(TOOLS / "bin/act", event, "--eventpath", self.folder / "event.json"),
            *("--platform=ubuntu-latest=-self-hosted", "--container-daemon-socket=-", "--action-offline-mode"),
            *("--no-cache-server", "--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"),
            f"--github-instance={self.server_url.removeprefix('http://')}",
            f"--secret=GITHUB_TOKEN={self.token}",
            *(f"--env={name}={value}" for name, value in variables.items()),
            *self._local_actions(),
        ]
        environment = {
            "PATH": f"{self.folder / 'bin'}:{Path(sys.executable).parent}:{Path(shutil.which('git')).parent}:/bin",
            "HOME": self.folder / "home",
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{self.folder}/none.sock",
        }
        done = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout


@contextmanager
def gitea(home):
    """Yields the token of the user `team`."""
    write(home, {"app.ini": _GITEA_SETTINGS.format(home=home, url=GITEA)})
    # Gitea refuses to run as root, which this process is inside its namespace.
    program = ["unshare", "--map-user=1000", "--map-group=1000", TOOLS / "bin/gitea", "--config", home / "app.ini"]
    environment = {"PATH": f"{Path(shutil.which('git')).parent}:/usr/bin:/bin", "HOME": home, "USER": "git"}

    def run(arguments):
        return subprocess.check_output([*program, *arguments.split()], env=environment, text=True)

    run("migrate")
    run("admin user create --username team --random-password --email team@example.invalid --must-change-password=false")
    token = run("admin user generate-access-token --username team --scopes all --raw").split()[-1]
    with subprocess.Popen([*program, "web"], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(_answers)
            yield token
        finally:
            server.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "Gitea did not get there"
        time.sleep(0.1)


def _answers():
    with suppress(requests.ConnectionError):
        return requests.get(f"{GITEA}/api/healthz", timeout=60).ok
    return False
