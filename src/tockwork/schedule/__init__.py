"""Points to instants: cron, zones, intervals and calendars."""
