"""The back end in memory, on a virtual clock."""
