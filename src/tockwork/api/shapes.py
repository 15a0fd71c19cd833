"""`tockwork.api.schemas`, under the other name that programs may import it by."""

from tockwork.api.schemas import *  # noqa: F403
