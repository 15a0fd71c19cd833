"""Reads a crontab. A variable holds for the entries below it, as in cron."""

import getpass
import re
import shlex
import unicodedata
from typing import Any

from tockwork.errors import ScheduleError
from tockwork.importers.cron_command import Command, shell_action, split_command
from tockwork.importers.machine_zone import machine_zone
from tockwork.importers.output import NoEquivalent, Output, Source
from tockwork.importers.program_name import program_name
from tockwork.jobs.recipients import is_email
from tockwork.parsing.decoding import without_bom
from tockwork.parsing.spelling import listed, quoted
from tockwork.schedule.cron import FIELDS, WEEKDAYS, is_at_start, parse_cron
from tockwork.schedule.zones import find_zone

_VARIABLE = re.compile(r"""(['"]?)([\w.-]+)\1\s*=(.*)""")
# cronie takes a leading hyphen to mean "do not log this entry".
_ENTRY = re.compile(r"-?(@\S+|[0-9*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_USER_COLUMN = re.compile(r"(\w[\w.-]*)(?::\S+)?\s+(\S.*)")
_OPTIONS = re.compile(r"^(-[nq]\s+)+")
_NUMERIC_FIELD = re.compile(r"[0-9*?][0-9*?,/#L-]*")
_DAY_NAME = "|".join(f"{name}|{name[:3]}" for name in WEEKDAYS.names)
_NAMED_WEEKDAYS = re.compile(rf"(?i)([0-7][,-])*({_DAY_NAME})L?([,/#-]({_DAY_NAME}|[0-9]))*")
_GUARD = re.compile(r"^(test|\[\[?)\s[^;|]*&&[^|]*$|\bflock\s+(-\w*n|--nonblock|--nb)")
_TYPOGRAPHY = re.compile(r"[\xa0\u200b\u2018\u2019\u201c\u201d]|\s[\u2013\u2014]\w")
_COLUMN_HEADS = re.compile(r"(?i)\bdom\b|\*\s+\*")
_USUAL_USERS = {"root", "www-data", "nobody"}
_DESCRIPTION_LINES = 3


def read(content: str, output: Output, *, system: bool, timezone: str | None) -> None:
    if timezone is not None:
        output.timezone = find_zone(timezone).key
    reader = _Reader(output, system)
    for number, line in enumerate(re.split(r"\r\n?|\n", content), 1):
        reader.take(number, without_bom(line).lstrip())
    reader.keep_comments()


class _Reader:
    def __init__(self, output: Output, system: bool) -> None:
        self.output = output
        self.system = system
        self.variables: dict[str, str] = {}
        self.keys: dict[str, Any] = {}
        """Job keys that variables have set. None stands for unset."""
        self.recipients: list[str] = []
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
        self.recipients = list(filter(is_email, names))
        if self.recipients:
            self.output.warn(source, "no mail can be sent until `settings.mail` names a sender")
        if local := [quoted(name) for name in names if name not in self.recipients]:
            self.output.warn(
                source, f"no mail goes to {listed(local)}: `notify` needs a full address"
            )

    def _add(self, source: Source, schedule: str, rest: str, description: str | None) -> None:
        at_start = is_at_start(schedule)
        if at_start:
            warnings = ["it will run each time that `tockwork serve` starts, not only after a boot"]
        else:
            _check_field_count(schedule, rest)
            parse_cron(schedule)
            wraps = _wraps(schedule)
            warnings = ["the range wraps round here, which most crons do not do"] if wraps else []

        user = _own_name()
        if self.system:
            if not (columns := _USER_COLUMN.fullmatch(rest)):
                raise NoEquivalent("a system crontab has a user before each command")
            user, rest = columns.groups()
            warnings.append(
                f"cron ran this as {user}; it will run as Tockwork's user, in that user's home"
            )
        elif rest.split()[0] in _USUAL_USERS:
            warnings.append("the command starts with a user's name; is --system missing?")
        written = _OPTIONS.sub("", rest)
        # With -n, cron mails only when the command fails.
        occasion = "failed" if "-n" in rest.removesuffix(written) else "output"
        command = split_command(written)

        job = {
            "description": description,
            "schedule": schedule,
            **self.keys,
            "catchUp": None if at_start else "none",
            "timeout": "none",
            "notify": {"to": self.recipients, "on": [occasion]} if self.recipients else None,
            "action": shell_action(command, ({"LOGNAME": user} if user else {}) | self.variables),
        }
        job = {key: value for key, value in job.items() if value is not None}
        name = self.output.add(program_name(command.script), job)
        for warning in warnings + _surprises(written, command):
            self.output.warn(source, warning)
        if "MAILTO" not in self.variables:
            self.output.warn_once(
                name,
                "without MAILTO, cron mailed any output to a local mailbox; now it stays with the "
                "run, unless you add `notify` with `on: [output]`",
            )
        if not at_start and "timezone" not in job and self.output.timezone is None:
            self._use_machine_zone()

    def _use_machine_zone(self) -> None:
        self.output.timezone = zone = machine_zone()
        self.output.warnings.append(
            f"the hours are read in {zone}, this machine's time zone; "
            "use --timezone if cron ran in another"
        )


def _check_field_count(schedule: str, rest: str) -> None:
    """Cron would take a sixth field for the start of the command."""
    word, *more = rest.split()
    is_weekday = more and _NAMED_WEEKDAYS.fullmatch(word)
    if not schedule.startswith("@") and (is_weekday or _NUMERIC_FIELD.fullmatch(word)):
        raise NoEquivalent(
            f"{quoted(word)} is a sixth field, but a crontab has five (minute hour day month "
            "weekday); remove the seconds or the year"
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


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""  # A container's user may have no name.


def _ends_in_quotes(script: str) -> bool:
    try:
        shlex.split(script, comments=True)
    except ValueError:
        return True
    return False


def _surprises(written: str, command: Command) -> list[str]:
    found = []
    if command.input and re.search(r"\+['\"]?$", command.script):
        found.append(
            r"as in cron, the command ends at the first % and the rest is its input; "
            r"a date format needed \%"
        )
    elif command.input and _ends_in_quotes(command.script):
        found.append(
            r"as in cron, the command ends at the first %, even inside quotes, so it will fail; "
            r"a percent sign needed \%"
        )
    if "\\\\" in written:
        found.append(r"\\ in a command becomes \, as in Debian's cron; other crons keep both")
    if _GUARD.search(command.script):
        found.append("a run that its test or lock stops will count as failed, which cron ignored")
    if odd := _TYPOGRAPHY.search(command.script):
        name = unicodedata.name(odd[0].strip(" \t")[0]).lower()
        found.append(f"the command holds a {name}, which the shell takes for part of a word")
    return found
