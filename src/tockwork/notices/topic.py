"""Notices published to an SNS topic."""

from tockwork.net import aws_clients
from tockwork.notices.letter import Letter, NoticeFailed

_SUBJECT_CHARACTERS = 99
_MESSAGE_BYTES = 256 * 1024


def send(arn: str, letter: Letter) -> None:
    text = letter.text_within(_MESSAGE_BYTES, lambda text: len(text.encode()))
    request = {"TopicArn": arn, "Subject": _subject(letter.subject), "Message": text}
    if arn.endswith(".fifo"):
        request |= {"MessageGroupId": "tockwork", "MessageDeduplicationId": letter.id}
    try:
        aws_clients.client("sns", region=arn.split(":")[3]).publish(**request)
    except aws_clients.errors() as error:
        raise NoticeFailed(f"SNS: {aws_clients.explain(error)}") from None


def _subject(subject: str) -> str:
    """SNS refuses a long subject. The end is kept, as it says what happened."""
    subject = subject.encode("ascii", "replace").decode()
    if len(subject) <= _SUBJECT_CHARACTERS:
        return subject
    kept = (_SUBJECT_CHARACTERS - 3) // 2
    return f"{subject[:kept]}...{subject[-kept:]}"
