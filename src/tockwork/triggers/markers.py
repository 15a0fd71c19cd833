"""Types of fields that several trigger kinds have."""

import re
from typing import Annotated, Any

from tockwork.net import check_url
from tockwork.parsing.fields import Check, Parse


def _check_secret_name(name: str) -> None:
    # The message leaves the value out, as it is likely to be the credential itself.
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
        raise ValueError(
            "give the name of a secret, such as MY_KEY, and store its value with "
            "`tockwork secret set MY_KEY`"
        )


def one_or_more(*, keep_case: bool = False) -> Parse:
    """Accepts a list of words or a lone one."""

    def parse(written: Any) -> list[str]:
        words = [
            str(word).strip() for word in (written if isinstance(written, list) else [written])
        ]
        if not words:
            raise ValueError("give at least one")
        return words if keep_case else [word.lower() for word in words]

    return Parse(parse, list[str | int] | str | int)


SecretName = Annotated[str, Check(_check_secret_name)]
Address = Annotated[str, Check(check_url)]
