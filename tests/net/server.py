"""The loopback web server, which lives in `testbed.loopback`."""

from testbed.loopback import raw, reply, serving, silence

__all__ = ["raw", "reply", "serving", "silence"]
