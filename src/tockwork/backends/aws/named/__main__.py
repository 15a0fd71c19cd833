"""What `bootstrap` starts in a Fargate task."""

from tockwork.backends.aws.named import wiring

wiring.run_task()
