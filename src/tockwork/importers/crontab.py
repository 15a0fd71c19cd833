"""Reads a crontab. A variable holds for the entries below it, as in cron."""

import re
from typing import Any

from tockwork.errors import ScheduleError
from tockwork.importers.cron_command import Command, program_name, shell_action, split_command
from tockwork.importers.output import NoEquivalent, Output, Source
from tockwork.jobs.recipients import is_email
from tockwork.parsing.spelling import listed, quoted
from tockwork.schedule.cron import FIELDS, parse_cron
from tockwork.schedule.zones import find_zone

TIMEOUT = "14m"
"""The longest that AWS allows, so that the file suits both back ends."""

_VARIABLE = re.compile(r"""(['"]?)([\w.-]+)\1\s*=(.*)""")
# cronie takes a leading hyphen to mean "do not log this entry".
_ENTRY = re.compile(r"-?(@\S+|[0-9*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_USER_COLUMN = re.compile(r"(\w[\w.-]*)(?::\S+)?\s+(\S.*)")
_MAIL_OPTIONS = re.compile(r"^(-[nq]\s+)+")
_COLUMN_HEADS = re.compile(r"(?i)\bdom\b|\*\s+\*")
_USUAL_USERS = {"root", "www-data", "nobody"}
_DESCRIPTION_LINES = 3


def read(content: str, output: Output, *, system: bool) -> None:
    reader = _Reader(output, system)
    for number, line in enumerate(re.split(r"\r\n?|\n", content), 1):
        reader.take(number, line.lstrip())
    reader.keep_comments()


class _Reader:
    def __init__(self, output: Output, system: bool) -> None:
        self.output = output
        self.system = system
        self.variables: dict[str, str] = {}
        self.keys: dict[str, Any] = {}
        """Job keys that variables have set. None stands for unset."""
        self.comments: list[str] = []

    def take(self, number: int, line: str) -> None:
        if line.startswith("#"):
            self.comments.append(line.removeprefix("#").removeprefix(" ").rstrip())
            return
        source = Source(number, line.rstrip())
        entry = _ENTRY.fullmatch(line)
        description = self._description() if entry else None
        self.keep_comments()
        if entry:
            try:
                self._add(source, " ".join(entry[1].split()), entry[2], description)
            except (NoEquivalent, ScheduleError) as reason:
                if description:
                    self.output.comment(description)
                self.output.refuse(source, reason)
        elif variable := _VARIABLE.fullmatch(line):
            self._set(source, variable[2], _unquoted(variable[3].strip()))
        elif line:
            self.output.refuse(source, "it is neither NAME=value nor a schedule and a command")

    def keep_comments(self) -> None:
        for comment in self.comments:
            self.output.comment(comment)
        self.comments = []

    def _description(self) -> str | None:
        """Takes the comments just above an entry, if they are a short piece of prose."""
        lines = [line.strip() for line in self.comments]
        if len(lines) > _DESCRIPTION_LINES or any(
            _ENTRY.fullmatch(line) or _VARIABLE.fullmatch(line) or _COLUMN_HEADS.search(line)
            for line in lines
        ):
            return None
        self.comments = []
        return " ".join(lines).strip() or None

    def _set(self, source: Source, name: str, value: str) -> None:
        self.variables[name] = value
        if name == "CRON_TZ":
            self._set_zone(source, value)
        elif name == "MAILTO":
            self._set_recipients(source, value)
        elif name == "RANDOM_DELAY":
            self.keys["jitter"] = f"{value}m" if re.fullmatch("[1-9][0-9]{0,3}", value) else None
        elif name == "TZ":
            self.output.warn(
                source,
                "as in cron, TZ reaches the commands but does not move the schedule; "
                "set `timezone` for that",
            )
        elif name in ("MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"):
            self.output.warn(source, "this does not affect notices; see `settings.mail`")

    def _set_zone(self, source: Source, name: str) -> None:
        self.keys.update(timezone=None, enabled=None)
        try:
            self.keys["timezone"] = find_zone(name).key if name else None
        except ScheduleError as error:
            self.keys["enabled"] = False
            self.output.warn(
                source, f"the jobs below it are disabled, as their hour is unknown: {error.message}"
            )

    def _set_recipients(self, source: Source, value: str) -> None:
        names = value.replace(",", " ").split()
        addresses = list(filter(is_email, names))
        self.keys["notify"] = {"to": addresses, "on": ["failed"]} if addresses else None
        if addresses:
            self.output.warn(
                source,
                "cron mailed any output; `notify` mails failures, once `settings.mail` names a "
                "sender, and output stays with the run",
            )
        if local := [quoted(name) for name in names if name not in addresses]:
            self.output.warn(
                source, f"no mail goes to {listed(local)}: `notify` needs a full address"
            )

    def _add(self, source: Source, schedule: str, rest: str, description: str | None) -> None:
        warnings = []
        on_demand = schedule.lower() == "@reboot"
        if on_demand:
            warnings.append("nothing runs at start-up, so this job runs only by `tockwork run`")
        else:
            parse_cron(schedule)
            if _wraps(schedule):
                warnings.append("the range wraps round here, which most crons do not do")

        if self.system:
            if not (columns := _USER_COLUMN.fullmatch(rest)):
                raise NoEquivalent("a system crontab has a user before each command")
            user, rest = columns.groups()
            warnings.append(
                f"cron ran this as {user}; it will run as Tockwork's user, in that user's home"
            )
        elif rest.split()[0] in _USUAL_USERS:
            warnings.append("the command starts with a user's name; is --system missing?")
        rest = _MAIL_OPTIONS.sub("", rest)
        command = split_command(rest)

        job = {
            "description": description,
            "schedule": [] if on_demand else schedule,
            **self.keys,
            "catchUp": "none",
            "timeout": TIMEOUT,
            "action": shell_action(command, self.variables),
        }
        job = {key: value for key, value in job.items() if value is not None}
        name = self.output.add(program_name(command.script), job)
        for warning in warnings + _surprises(rest, command):
            self.output.warn(source, warning)
        self.output.warn_once(
            name,
            f"cron had no time limit, but `timeout: {TIMEOUT}` stops a run after that long; "
            "it may be raised, except on AWS",
        )
        if not on_demand and "timezone" not in job:
            self.output.warn_once(
                name,
                "cron used its machine's time zone, but Tockwork's default is UTC; "
                "set `timezone` at the top of the file if they differ",
            )


def _unquoted(value: str) -> str:
    in_quotes = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if in_quotes else value


def _wraps(schedule: str) -> bool:
    return any(
        field.number(low) > field.number(high)
        for field, text in zip(FIELDS, schedule.split(), strict=False)
        for low, high in re.findall(r"(\w+)-(\w+)", text)
    )


def _leaves_a_process(script: str) -> bool:
    unquoted = re.sub(r"""\\.|'[^']*'|"[^"]*"|\s#.*""", "_", script)
    _, *after = re.split(r"(?<![&<>|])&(?![&>])", unquoted)
    return bool(after) and not re.search(r"\bwait\b", after[-1])


def _surprises(written: str, command: Command) -> list[str]:
    found = []
    if command.input and re.search(r"\+['\"]?$", command.script):
        found.append(
            r"as in cron, the command ends at the first % and the rest is its input; "
            r"a date format needed \%"
        )
    if "\\\\" in written:
        found.append(r"\\ in a command becomes \, as in Debian's cron; other crons keep both")
    if _leaves_a_process(command.script):
        found.append("cron let a background process live on, but it ends with the run; drop the &")
    return found
