"""`telegram-watch`: a bot's new messages. All jobs that use a bot share one poll, since asking
Telegram for later messages deletes the earlier ones."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NotRequired, TypeVar
from urllib.parse import urlencode

import msgspec
from typing_extensions import TypedDict

from tockwork.parsing.fields import Parse, SecretName, one_or_more
from tockwork.schedule.instants import DAY, SECOND, to_iso
from tockwork.triggers import PolledKind
from tockwork.triggers.service import Address, Service
from tockwork.triggers.watching import Event, Polled, PollFailed, Request, summary

BASE_URL = "https://api.telegram.org"
PAGE = 100
OFFSET_TTL = 2 * DAY
"""Telegram keeps an update for a day, and after a week of silence its ids start anywhere. An older
offset has nothing left to confirm, and might delete new messages."""

T = TypeVar("T")

_COMMAND = re.compile(r"(/\w+)(@\w+)")
_NOTICE = re.compile(
    r"(new|left|delete)_chat_\w+|\w+_chat_created|migrate_\w+|pinned_message|chat_owner_\w+"
    r"|(general_)?forum_topic_\w+|(video|voice)_chat_\w+|message_auto_delete_timer_changed"
    r"|boost_added|chat_background_set|proximity_alert_triggered|write_access_allowed"
    r"|connected_website|giveaway_(created|completed)|checklist_tasks_\w+|\w+_price_changed"
)
"""The fields by which Telegram tells of something that happened to a chat."""


def _chat(written: object) -> str:
    chat = str(written).strip().lower()
    if not re.fullmatch(r"-?\d+|@\w+|any", chat):
        raise ValueError("a chat is its number, its @name, or `any` to let everyone start runs")
    return chat


class Fields(TypedDict):
    secret: SecretName
    chats: Annotated[list[Annotated[str, Parse(_chat, int | str)]], one_or_more()]
    baseUrl: NotRequired[Address]


class _Update(msgspec.Struct):
    update_id: int
    message: dict[str, Any] | None = None
    channel_post: dict[str, Any] | None = None


class _Answer(msgspec.Struct):
    result: list[_Update]


class _Bot(msgspec.Struct):
    username: str


class _Me(msgspec.Struct):
    result: _Bot


def source(job: str, fields: Fields) -> str:
    return f"{_base_url(fields)} {fields['secret']}"


def poll(request: Request) -> Polled:
    token = request.secret(request.fields["secret"]).strip()
    if not re.fullmatch(r"\d+:[\w-]+", token):
        raise PollFailed(
            f"The secret {request.fields['secret']} is not a bot token, which looks like 123:AbC."
        )
    bot = token.partition(":")[0]
    position = request.position
    if position is None or position["bot"] != bot:
        # A negative offset discards all that comes before it.
        newest = _updates(request, token, offset=0 if request.trial else -1)
        note = position and "The token is another bot's, so watching starts anew from here."
        return Polled([], _position(request, bot, newest, {}), note=note)

    offset = position["offset"] if request.now - position["at"] < OFFSET_TTL else 0
    # One page only: asking for the next would delete this one before its runs are stored.
    limit = min(PAGE, request.limit)
    updates = _updates(request, token, offset=offset, limit=limit)
    if not updates:
        return Polled([], position)
    after = _position(request, bot, updates, position.get("formerly", {}))
    own_name = cache(lambda: _ask(request, token, "getMe", _Me).result.username)
    events, notes = [], []
    for update in updates:
        if not (message := update.message or update.channel_post):
            continue
        try:
            chat = str(message["chat"]["id"])
            alias = f"@{message['chat'].get('username', '')}".lower()
            names = {"any", chat, alias, after["formerly"].get(chat)}
            jobs = tuple(job for job, one in request.listeners.items() if names & {*one["chats"]})
            if not jobs:
                notes.append(f"Ignored a message from chat {chat}, which is not in `chats`.")
            elif moved := message.get("migrate_to_chat_id"):
                notes.append(f"Chat {chat} is now the supergroup {moved}, which is followed.")
            elif not any(map(_NOTICE.fullmatch, message)):
                events.append(Event(f"{bot}.{update.update_id}", _input(message, own_name), jobs))
        except (KeyError, TypeError, ValueError):
            notes.append(f"Left out update {update.update_id}, which cannot be read.")
    return Polled(events, after, len(updates) == limit, summary(notes))


def _base_url(fields: Fields) -> str:
    return fields.get("baseUrl", BASE_URL).rstrip("/")


def _updates(request: Request, token: str, **query: int) -> list[_Update]:
    wanted = urlencode({**query, "allowed_updates": '["message","channel_post"]'})
    return _ask(request, token, f"getUpdates?{wanted}", _Answer).result


def _ask(request: Request, token: str, method: str, shape: type[T]) -> T:
    url = f"{_base_url(request.fields)}/bot{token}/{method}"
    return Service("Telegram", token.partition(":")[2]).fetch_json(url, shape)


def _position(
    request: Request, bot: str, updates: list[_Update], formerly: dict[str, str]
) -> dict[str, Any]:
    """`formerly` has, for each supergroup, its id when it was a group."""
    formerly = dict(formerly)
    for message in (update.message or {} for update in updates):
        # Both the old chat and the new one are told, in either order.
        chat = message.get("chat", {}).get("id")
        if "migrate_to_chat_id" in message:
            formerly[str(message["migrate_to_chat_id"])] = str(chat)
        elif "migrate_from_chat_id" in message:
            formerly[str(chat)] = str(message["migrate_from_chat_id"])
    offset = updates[-1].update_id + 1 if updates else 0
    return {"bot": bot, "offset": offset, "at": request.now, "formerly": formerly}


def _input(message: dict[str, Any], own_name: Callable[[], str]) -> dict[str, Any]:
    text = message.get("text") or message.get("caption") or ""
    described = {**message, "text": text, "sentAt": to_iso(message["date"] * SECOND)}
    # In a group, Telegram's menu adds the bot's name to a command.
    if (command := _COMMAND.match(text)) and command[2][1:].lower() == own_name().lower():
        described["text"] = command[1] + text[command.end() :]
        if "entities" in message:
            described["entities"] = [_shifted(one, command) for one in message["entities"]]
    return described


def _shifted(entity: dict[str, Any], command: re.Match[str]) -> dict[str, Any]:
    """Where a stretch of the text lies once the bot's name is taken out."""
    start, end = (
        min(at, command.end(1)) + max(0, at - command.end())
        for at in (entity["offset"], entity["offset"] + entity["length"])
    )
    return entity | {"offset": start, "length": end - start}


KIND = PolledKind(name="telegram-watch", fields=Fields, source=source, poll=poll)
