from tockwork.backends.aws import wiring

handler = wiring.api_handler()
