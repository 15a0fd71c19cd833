"""The secrets that jobs, their triggers and their notices may read."""

from tockwork.engine.ports import Secrets
from tockwork.errors import TockworkError

KEY_NAME = "tockwork.hook-key"
"""The secret from which every webhook's token is derived. Users can neither see nor change it."""


class JobSecrets:
    """To a job, the webhooks' key is a secret that is not set."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def get(self, name: str) -> str | None:
        return None if name == KEY_NAME else self._secrets.get(name)

    def set(self, name: str, value: str) -> None:
        if name == KEY_NAME:
            raise TockworkError(f"the name {KEY_NAME} is reserved")
        self._secrets.set(name, value)

    def delete(self, name: str) -> bool:
        return name != KEY_NAME and self._secrets.delete(name)

    def names(self) -> list[str]:
        return [name for name in self._secrets.names() if name != KEY_NAME]
