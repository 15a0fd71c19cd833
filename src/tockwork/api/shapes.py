"""An alias of `tockwork.api.schemas`, kept for programs that import this name."""

from tockwork.api.schemas import *  # noqa: F403
