"""Debian's Firefox, driven with WebDriver commands over its Marionette port.

Playwright needs a Firefox of its own build, and Debian has no geckodriver.
"""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

from testbed.waiting import eventually

_PATIENCE = 90
_SELECT_ALL = "\ue009a"
_PREFERENCES = {
    "marionette.port": 0,
    # Nothing for 127.0.0.1 goes to a proxy, and all else goes to this one, where nothing listens.
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks_port": 9,
    "network.proxy.socks5_remote_dns": True,
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.dns.disabled": True,
    "dom.ipc.processPrelaunch.enabled": False,
}
_FIND = """
    const [selector, name] = arguments;
    return [...document.querySelectorAll(selector)].findLast((one) =>
        [one.ariaLabel, one.labels?.[0]?.textContent, one.textContent].some(
            (text) => name === null || text?.trim() === name,
        ) && one.checkVisibility() && !one.matches(":disabled, [aria-disabled=true]"));
"""


class Refused(Exception):
    pass


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")
        self.send("SetWindowRect", width=1360, height=900)

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise Refused(error["message"])
        return result and result.get("value")

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)) not in (b":", b""):
            length += digit
        return json.loads(self._stream.read(int(length)))

    def evaluate(self, script, *arguments):
        return self.send("ExecuteScript", script=script, args=arguments, sandbox=None)

    def find(self, selector, name=None):
        """Waits for a usable element. `name` is its text or its label."""
        found = eventually(lambda: self.evaluate(_FIND, selector, name), what=name or selector)
        return next(iter(found.values()))

    def click(self, selector, name=None):
        """Tries again if the element is redrawn or covered between finding and clicking it."""

        def has_clicked():
            with suppress(Refused):
                self.send("ElementClick", id=self.find(selector, name))
                return True

        eventually(has_clicked, what=f"a click on {name or selector}")

    def fill(self, label, text):
        element = self.find("input, textarea", label)
        self.send("ElementSendKeys", id=element, text=_SELECT_ALL)
        self.send("ElementSendKeys", id=element, text=text)

    def press(self, keys):
        strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])


@contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr")
    assert program, "There is no firefox-esr on PATH. Run scripts/install-system-packages firefox."
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            named = profile / "MarionetteActivePort"
            port = int(eventually(lambda: named.exists() and named.read_text(), what="Firefox"))
            with (
                socket.create_connection(("127.0.0.1", port), _PATIENCE) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()
