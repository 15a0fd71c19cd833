"""Passes IMAP on to a real server, and answers some FETCH commands as hosted services do."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

EMPTY = b"%(tag)s OK FETCH completed.\r\n"
NIL = b"* 1 FETCH (UID %(uid)s BODY[]<0> NIL)\r\n%(tag)s OK FETCH completed.\r\n"
NO = b"%(tag)s NO [UNAVAILABLE] Server error while fetching messages\r\n"
NO_HALFWAY = b"* 1 FETCH (UID %(uid)s BODY[]<0> {13}\r\nSubject: half)\r\n" + NO
BAD = b"%(tag)s BAD Command Error.\r\n"
BYE = b"* BYE Connection is closed.\r\n"


class _Relay(socketserver.StreamRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            answers = threading.Thread(target=self._pass_back, args=[upstream])
            answers.start()
            with suppress(OSError):
                for line in self.rfile:
                    fetch = re.match(rb"(\S+) UID FETCH (\d+) ", line)
                    if answer := fetch and self.server.faults.get(int(fetch[2])):
                        self.wfile.write(answer % {b"tag": fetch[1], b"uid": fetch[2]})
                    else:
                        upstream.sendall(line)
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_back(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(65536):
                self.wfile.write(data)


@contextmanager
def relaying(port):
    """The server's `faults` has, by UID, the answer to give in place of the message."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.target, server.faults, server.daemon_threads = port, {}, True
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
