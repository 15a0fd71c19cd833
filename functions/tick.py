from tockwork.backends.aws import wiring

handler = wiring.tick_handler()
