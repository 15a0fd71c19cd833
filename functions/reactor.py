from tockwork.backends.aws import wiring

handler = wiring.reactor_handler()
