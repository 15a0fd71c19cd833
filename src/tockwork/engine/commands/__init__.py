"""Each command reads the table, applies a rule, and commits the change."""
