from tockwork.backends.aws.named import wiring

handler = wiring.lambda_handler()
