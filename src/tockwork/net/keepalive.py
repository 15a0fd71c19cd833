"""TCP probes for a connection that waits long for its answer.

A NAT gateway drops a connection after 350 silent seconds, and some after 240. By default, a system
sends its first probe after two hours.
"""

import socket

IDLE_SECONDS = 60
INTERVAL_SECONDS = 30

# macOS has its own name for the option.
_IDLE_OPTION = vars(socket).get("TCP_KEEPIDLE") or vars(socket)["TCP_KEEPALIVE"]


def enable(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, _IDLE_OPTION, IDLE_SECONDS)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, INTERVAL_SECONDS)
