"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = (
    *("--headless", "--disable-gpu", "--hide-scrollbars", "--no-first-run", "--remote-debugging-pipe"),
    *("--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *(["--no-sandbox"] if CHROMIUM and os.geteuid() == 0 else []),  # As root, Chromium refuses to start with it.
)


class Tab:
    def __init__(self, requests, replies):
        self._requests, self._replies, self._buffer = requests, replies, b""
        self._ids, self._session, self.events = itertools.count(1), {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        number = next(self._ids)
        self._requests.write(json.dumps({"id": number, "method": method, "params": params} | self._session).encode())
        self._requests.write(b"\0")
        while (message := self._receive()).get("id") != number:
            pass
        return message["result"]

    def _receive(self):
        while b"\0" not in self._buffer:
            chunk = self._replies.read(1 << 20)
            assert chunk, "Chromium ended"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path, scheme="light", width=1280, height=900):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def value(self, expression):
        reply = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True, userGesture=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map((node) => node.textContent)")

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).click()")

    def type(self, selector, text):
        self.value(f"document.querySelector({selector!r}).focus()")
        self.send("Input.insertText", text=text)


@contextlib.contextmanager
def chromium(profile):
    # Chromium reads descriptor 3 and writes 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM, *FLAGS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
    environment = os.environ | {"HOME": str(profile)}
    with subprocess.Popen([*command, f"--user-data-dir={profile}"], env=environment, **pipes) as process:
        try:
            yield Tab(process.stdin, process.stdout)
        finally:
            process.terminate()
