"""Machines whose size and load a test decides."""

from tockwork.limits import MB
from tockwork.worker.machine import Machine


class StatedMachine(Machine):
    def __init__(self, cores=2, memory=1000 * MB, descriptors=16_384):
        self.cores, self.memory, self.descriptors = cores, memory, descriptors
        self.computing = self.used = self.surveys = 0

    def survey(self):
        self.surveys += 1


def ample_machine():
    """Nothing waits for a processor on it, which would take real time."""
    return StatedMachine(cores=10_000)
