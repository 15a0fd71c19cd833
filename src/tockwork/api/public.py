"""The routes under `/hooks/`, which anyone can reach. Each checks its caller itself."""

from tockwork.api import callbacks, hooks

PUBLIC = (hooks.ROUTE, *callbacks.ROUTES)
