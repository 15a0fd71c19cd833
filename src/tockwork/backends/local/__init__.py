"""The local back end: one process over SQLite. Adapters and wiring only."""
