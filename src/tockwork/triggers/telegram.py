"""`telegram-watch`: a bot's new messages. All jobs that use a bot share one poll, since asking
Telegram for later messages deletes the earlier ones."""

import re
from typing import Annotated, Any, NotRequired
from urllib.parse import urlencode

import msgspec
from typing_extensions import TypedDict

from tockwork.parsing.fields import Parse, SecretName, one_or_more
from tockwork.schedule.instants import DAY, SECOND, to_iso
from tockwork.triggers import PolledKind
from tockwork.triggers.service import Address, Service
from tockwork.triggers.watching import Event, Polled, PollFailed, Request

BASE_URL = "https://api.telegram.org"
PAGE = 100
OFFSET_TTL = 2 * DAY
"""Telegram keeps an update for a day, and after a week of silence its ids start anywhere. An older
offset has nothing left to confirm, and might delete new messages."""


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
        return Polled([], _position(request, bot, newest), note=note)

    offset = position["offset"] if request.now - position["at"] < OFFSET_TTL else 0
    # One page only: asking for the next would delete this one before its runs are stored.
    limit = min(PAGE, request.limit)
    updates = _updates(request, token, offset=offset, limit=limit)
    if not updates:
        return Polled([], position)
    polled = Polled([], _position(request, bot, updates), more=len(updates) == limit)
    for update in updates:
        if not (message := update.message or update.channel_post):
            continue
        chat = message["chat"]
        names = {"any", str(chat["id"]), f"@{chat.get('username', '')}".lower()}
        jobs = tuple(job for job, fields in request.listeners.items() if names & {*fields["chats"]})
        if jobs:
            polled.events.append(Event(f"{bot}.{update.update_id}", _input(message), jobs))
        else:
            polled.note = f"Ignored a message from chat {chat['id']}, which is not in `chats`."
    return polled


def _base_url(fields: Fields) -> str:
    return fields.get("baseUrl", BASE_URL).rstrip("/")


def _updates(request: Request, token: str, **query: int) -> list[_Update]:
    wanted = urlencode({**query, "allowed_updates": '["message","channel_post"]'})
    url = f"{_base_url(request.fields)}/bot{token}/getUpdates?{wanted}"
    return Service("Telegram", token.partition(":")[2]).fetch_json(url, _Answer).result


def _position(request: Request, bot: str, updates: list[_Update]) -> dict[str, Any]:
    return {"bot": bot, "offset": updates[-1].update_id + 1 if updates else 0, "at": request.now}


def _input(message: dict[str, Any]) -> dict[str, Any]:
    text = message.get("text") or message.get("caption") or ""
    return {**message, "text": text, "sentAt": to_iso(message["date"] * SECOND)}


KIND = PolledKind(name="telegram-watch", fields=Fields, source=source, poll=poll)
