from tockwork.backends.aws import wiring

handler = wiring.worker_handler()
