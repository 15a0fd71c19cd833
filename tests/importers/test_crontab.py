import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tockwork import TockworkError
from tockwork.jobs.spec import NO_TIMEOUT

CRONTAB = """\
# The bakery's jobs

MAILTO=night@example.org, baker
OVEN = " hot "

# m h dom mon dow command
# Before the first batch
15 4 * * mon-sat cd /srv/bakery && nice -n 5 python3 preheat.py > /tmp/preheat.log
#0 5 * * * /srv/bakery/old-mixer

MAILTO=""
CRON_TZ=europe/vienna
# Friday's flour order
0 12 * * 5 flock -n /tmp/order.lock /srv/bakery/manage order
@reboot /srv/bakery/manage order
"""


def test_a_crontab(move):
    moved = move(CRONTAB)
    preheat, order, at_boot = moved.specs.values()
    assert list(moved.specs) == ["preheat", "manage-order", "manage-order-2"]
    assert (preheat.timetable.zone, order.timetable.zone) == ("UTC", "Europe/Vienna")
    assert (preheat.notify.to, preheat.notify.on) == (("night@example.org",), ("output",))
    assert order.notify is None
    assert order.description == "Friday's flour order"
    assert (at_boot.at_start, at_boot.timetable.points) == (True, ())
    assert {(s.catch_up, s.timeout) for s in (preheat, order)} == {("none", NO_TIMEOUT)}
    assert moved.times(6)[3:] == ["2029-01-04T04:15", "2029-01-05T04:15", "2029-01-05T11:00"]
    assert "# 0 5 * * * /srv/bakery/old-mixer" in moved.yaml
    assert moved.warned("line 3", "MAILTO=night@example.org, baker", "'baker'")
    assert moved.warned("line 15", "@reboot /srv/bakery/manage order")
    assert moved.warned("line 3", "settings.mail")


@pytest.mark.parametrize(
    "setting", ["Europe/Oslo", ":Europe/Oslo", "/usr/share/zoneinfo/Europe/Oslo"]
)
def test_the_hours_are_those_of_this_machine(move, machine_in, setting):
    machine_in(setting)
    moved = move("0 9 * * * a")
    assert moved.yaml.startswith("timezone: Europe/Oslo\n")
    assert moved.times(1) == ["2029-01-01T08:00"]
    assert moved.warned("Europe/Oslo", "--timezone")


def test_a_given_zone_beats_the_machines_but_not_cron_tz(move, machine_in):
    machine_in("Europe/Oslo")
    moved = move("0 9 * * * a\nCRON_TZ=UTC\n0 9 * * * b", timezone="asia/tokyo")
    assert [spec.timetable.zone for spec in moved.specs.values()] == ["Asia/Tokyo", "UTC"]
    assert not moved.warned("--timezone")
    with pytest.raises(TockworkError, match="Asia/Tokyo"):
        move("@daily a", timezone="Asia/Tokio")


def test_a_machine_zone_without_a_name_is_not_guessed(move, machine_in):
    machine_in("ODD-3:17")
    with pytest.raises(TockworkError, match="--timezone"):
        move("@daily a")
    assert move("CRON_TZ=UTC\n@daily a").times(1) == ["2029-01-02T00:00"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("flock -n /var/lock/job.lock backup.sh", "backup"),
        ("/usr/bin/flock -w 30 /tmp/mutex /opt/backup.sh", "backup"),
        ("flock -n /run/x -c 'cd /srv && php cli.php recount'", "cli-recount"),
        ("nice -n 19 ionice -c 3 timeout -s KILL 1.5h backup", "backup"),
        ("env -u DISPLAY A='b c' LANG=C backup", "backup"),
        ("cd '/srv/my app'; . ./env; 2>/dev/null ./backup >log", "backup"),
        ("cd $(dirname /a/b) && sleep $((RANDOM \\% 60)) && backup", "backup"),
        ("sudo -u postgres pg_dump shop", "pg_dump-shop"),
        ("su - app -c 'bundle exec rake db:trim'", "rake-db-trim"),
        ("/bin/bash -l -c 'chronic backup'", "backup"),
        ("bash /opt/backup.sh", "backup"),
        ("$(which python3) -u -m shop.backup", "shop.backup"),
        ("java -Xmx1g -jar /opt/backup.jar", "backup"),
        ("test -x /a && perl -e 'sleep 9' && certbot renew", "certbot-renew"),
        ("command -v backup >/dev/null && backup", "backup"),
        ("if [ -x /a ]; then backup; fi", "backup"),
        ("(date; backup) >> log 2>&1", "backup"),
        ("docker exec -u www app php cron.php", "cron"),
        ("/opt/clean.lock.sh", "clean.lock"),
        ("echo hello", "echo"),
        ("backup 'unclosed", "backup"),
    ],
)
def test_a_job_is_named_after_the_program_that_does_the_work(move, command, name):
    assert list(move(f"@daily {command}").jobs) == [name]


@pytest.mark.parametrize("system", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        *("0 0 12 * * *", "0 0 12 * * ?", "0 0 12 ? * MON-FRI", "0 30 9 * * 1,3"),
        *("0 12 * * * 2030", "*/5 * * * * * *", "0 0 9 * * fri#2", "0 0 9 1 * */2"),
    ],
)
def test_six_fields_are_refused(move, fields, system):
    with pytest.raises(TockworkError, match=r"sixth field.*seconds"):
        move(f"{fields} /usr/bin/backup", system=system)


@pytest.mark.parametrize("command", ["7z a x", "monitor now", "sun", "2fa-sync all"])
def test_a_command_is_not_taken_for_a_sixth_field(move, command):
    assert move(f"0 0 * * * {command}").spec.steps[0]["command"] == command


def test_how_it_was_saved_makes_no_difference(move):
    saved = "\ufeff" + CRONTAB.replace("\n", " \r\n").replace("15 4 * *", "\t15\t4  *\t*")
    assert move(saved.rstrip()).yaml == move(CRONTAB).yaml


def test_a_system_crontab(move):
    moved = move(
        "7 * * * * root cd / && run-parts --report /etc/cron.hourly\n"
        "@daily\tbackup:tape\t/opt/dump\n"
        "@daily /opt/forgot-the-user now\n",
        system=True,
    )
    commands = {name: job["action"]["command"] for name, job in moved.jobs.items()}
    assert commands == {
        "cron.hourly": "cd / && run-parts --report /etc/cron.hourly",
        "dump": "/opt/dump",
    }
    assert moved.warned("line 2", "as backup")
    assert moved.warned("line 3", "not imported", "user")


@pytest.mark.parametrize(
    "line",
    ["61 * * * * late", "0 0 30 2 * never", "0~30 * * * * random", "* * * * *", "export A=1"],
)
def test_what_cannot_be_imported_is_quoted_and_kept_as_a_comment(move, line):
    moved = move(f"@daily fine\n{line}\n")
    assert list(moved.jobs) == ["fine"]
    assert moved.warned("line 2", line, "not imported")
    assert f"# Not imported: {line}" in moved.yaml


@pytest.mark.parametrize(
    ("crontab", "says"),
    [
        ("TZ=Asia/Tokyo\n@daily x", "does not move the schedule"),
        ("MAILFROM=cron@example.org\n@daily x", "settings.mail"),
        ("0 22-2 * * * x", "wraps"),
        ("@daily root x", "--system"),
        ("@daily tar cf $(date +%F).tar .", "ends at the first %"),
        (r"@daily echo a\\b", "other crons"),
        ("@reboot x", "each time that `tockwork serve` starts"),
        ("@daily flock -n lock x", "count as failed"),
        ("@daily [ -e flag ] && x", "count as failed"),
        ("@daily x \u2013all", "en dash"),
    ],
)
def test_differences_are_told(move, crontab, says):
    assert move(crontab).warned("line 1", crontab.split("\n")[0], says)


def test_a_plain_entry_gets_a_warning_only_for_its_local_mail(move):
    entry = "CRON_TZ=UTC\n0 9 * * 1-5 a && b 'x&y' 2>&1 &>> log &"
    assert move(f"MAILTO=\n{entry}").warnings == []
    [warning] = move(entry).warnings
    assert "local mailbox" in warning


def test_an_unknown_zone_disables_its_jobs_until_the_next_zone(move):
    moved = move("CRON_TZ=Europe/Viena\n@daily a\nCRON_TZ=\n@daily b")
    assert [spec.enabled for spec in moved.specs.values()] == [False, True]
    assert moved.warned("line 1", "Europe/Vienna")


def test_cronie_options(move):
    moved = move("MAILTO=a@example.org\nRANDOM_DELAY=20\n-0 1 * * * -n quiet")
    assert moved.spec.notify.on == ("failed",)
    assert moved.jobs["quiet"]["jitter"] == "20m"
    assert moved.jobs["quiet"]["action"]["command"] == "quiet"


def test_a_file_without_entries_gives_an_empty_job_file(move):
    moved = move("# nothing yet\nA=1\n")
    assert (moved.jobs, moved.warnings) == ({}, ["the file has no entries"])


def test_a_file_that_is_no_crontab_is_refused(move):
    with pytest.raises(TockworkError, match="line 1, `jobs:`"):
        move("jobs:\n  a: {}\n")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", "/the/servers/shell")
    return tmp_path


@pytest.mark.parametrize(
    ("variables", "command", "printed"),
    [
        ("", r"printf '\%s-\%s' a b", "a-b"),
        ("", r"printf '\%s' 'a\\b\n'", r"a\b\n"),
        ("", r"tr '\n' '|'%one%%two \% $HOME `x` \n", r"one||two % $HOME `x` \n|"),
        ("", r"tr '\n' '|' # a note%INPUT%{{ $run.id }}%%", "INPUT|{{ $run.id }}||"),
        ("", "echo start; cat; echo end%middle", "start\nmiddle\nend"),
        ("", "cat; echo empty%", "empty"),
        ("", "echo shown # it's hidden", "shown"),
        ("", "echo $SHELL $PATH", "/bin/sh /usr/bin:/bin"),
        ("A = $HOME/x # kept\nB=' b '\nC=\nD=\"", 'echo "$A|$B|$C|$D"', '$HOME/x # kept| b ||"'),
        ("A=1\nA=yes\nB={{ $vars.x }}", 'echo "$A $B"', "yes {{ $vars.x }}"),
        ("PATH=/nowhere", "echo $PATH", "/nowhere"),
        ("SHELL=/bin/bash", "[[ -n $BASH ]] && echo x{1,2}", "x1 x2"),
        ("SHELL=/bin/bash", "echo {{a,b},c}", "a b c"),
        ("", """echo '{{.Names}}' "{{{x}}}" {{""", "{{.Names}} {{{x}}} {{"),
        ("", """sh -c "echo '{{.Id}}'" """, "{{.Id}}"),
        ("", r"""eval "echo '{{'"; tr '\n' '|'%a%%%""", "{{\na|||"),
        (f"SHELL={sys.executable}", "print(input(), '{{')%it's", "it's {{"),
    ],
)
def test_a_command_does_what_it_did_under_cron(move, home, variables, command, printed):
    outcome = move(f"{variables}\n* * * * * {command}\nA=later\n").run()
    assert (outcome.error, json.loads(outcome.output)) == (None, printed)


def test_a_command_starts_at_home(move, home):
    (home / "other").mkdir()
    move("@daily touch first").run()
    move(f"HOME={home}/other\n@daily touch second ~/third").run()
    made = {str(path.relative_to(home)) for path in home.rglob("*") if path.is_file()}
    assert made == {"first", "other/second", "other/third"}


@pytest.mark.parametrize("command", ["exit 3%unread", "eval : {{; exit 3%unread"])
def test_a_commands_failure_fails_the_run(move, home, command):
    outcome = move(f"@daily {command}").run()
    assert outcome.status == "failed"
    assert "3" in outcome.error


PIECES = ["@daily ", "* ", "A=", "SHELL=", "MAILTO=", "HOME=", "#", "%", "\\", "{{", "$vars.a }}"]
PIECES += ["'", '"', ": ", "...", "\n", "\n@daily ", "x", "\0", "\x1b", "\x85", "\u2028", "é"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_crontab_gives_a_file_that_loads_and_warnings_that_are_safe_to_print(move, text):
    moved = move(f"@daily first\n{text}\nSHELL=/bin/sh\n# {text}")
    assert "first" in moved.jobs
    assert all(warning.isprintable() for warning in moved.warnings)


def test_a_command_knows_its_users_name(move, home, monkeypatch):
    monkeypatch.setenv("LOGNAME", "baker")
    moved = move("@daily echo $LOGNAME")
    monkeypatch.delenv("LOGNAME")
    assert json.loads(moved.run().output) == "baker"


def test_a_percent_sign_that_cuts_a_quoted_text_gets_a_warning(move):
    assert move('@daily echo "disk 90% full"').warned("line 1", "inside quotes")
    assert move("@daily curl 'http://localhost/a%20b'").warned("line 1", "inside quotes")
    assert not move("@daily mail -s 'Hello' ann%It's late").warned("inside quotes")
