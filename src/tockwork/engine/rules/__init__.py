"""Pure decisions: records and the time go in, and a change comes out."""
