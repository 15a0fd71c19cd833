from tockwork.backends.aws.cold_start import without_collecting

with without_collecting():
    from tockwork.backends.aws import wiring

    handler = wiring.tick_handler()
