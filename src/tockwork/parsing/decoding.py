"""Text from bytes, as editors save it and servers send it."""


def without_bom(text: str) -> str:
    return text.removeprefix("\ufeff")


def decode(content: bytes, charset: str = "utf-8", errors: str = "strict") -> str:
    return without_bom(content.decode(charset, errors))
