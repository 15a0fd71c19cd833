"""A real proxy on loopback, which wants a password."""

import re
import select
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

from testbed.loopback import free_ports
from testbed.waiting import eventually

USER, PASSWORD = "ann", "hunter2"


class Tinyproxy:
    def __init__(self, port, log):
        self.port, self._log = port, log
        self.url = f"http://{USER}:{PASSWORD}@127.0.0.1:{port}"

    def requests(self):
        """The method and target of each request so far."""
        return re.findall(r"Request \(file descriptor \d+\): (\S+ \S+)", self._log.read_text())

    def forget(self):
        self._log.write_text("")

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def running(folder):
    program = shutil.which("tinyproxy")
    assert program, "There is no tinyproxy on PATH. Run scripts/install-system-packages tinyproxy."
    [port] = free_ports(1)
    settings, log = folder / "tinyproxy.conf", folder / "log"
    settings.write_text(
        f"Listen 127.0.0.1\nPort {port}\nBasicAuth {USER} {PASSWORD}\nLogLevel Connect\n"
    )
    with (
        log.open("a") as output,
        subprocess.Popen([program, "-d", "-c", settings], stdout=output) as process,
    ):
        try:
            proxy = Tinyproxy(port, log)
            eventually(proxy.is_up, what="tinyproxy")
            yield proxy
        finally:
            process.kill()


@contextmanager
def behind_tls(proxy, context):
    """Gives a port on which the proxy speaks TLS, which tinyproxy cannot do by itself."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(("127.0.0.1", proxy.port)) as onward,
            ):
                other = {client: onward, onward: client}
                while True:
                    [ready, *_], _, _ = select.select(other, [], [])
                    if not (content := ready.recv(65536)):
                        return
                    other[ready].sendall(content)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()
