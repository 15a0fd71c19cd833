"""The manual's limits are the code's."""

import re
from pathlib import Path

from tockwork import limits
from tockwork.api import errors, integrations, jobs, messages, routing, runs, site
from tockwork.backends.aws import secrets
from tockwork.backends.aws.deploy import archives, bundle
from tockwork.backends.aws.deploy.template import load_template
from tockwork.backends.local import connections, hosting, metrics
from tockwork.engine.commands import renaming
from tockwork.expressions import budget, sandbox, syntax
from tockwork.jobs import document, importing, model, settings
from tockwork.jobs.compile import AWS_TIMEOUT
from tockwork.limits import KB, MB
from tockwork.schedule import cron, durations, moments, text, timetable
from tockwork.schedule.instants import DAY, MINUTE
from tockwork.triggers import feed, folder, hostaway, inbox, service
from tockwork.worker import capacity
from tockwork.worker.process import pool

DOCS = Path(__file__).parents[2] / "docs"
UNITS = {"": 1, "KB": KB, "MB": MB, "minutes": MINUTE, "days": DAY, "years": 365 * DAY}


def figures(page):
    """The numbers in each row of the page's table of limits."""
    section = (DOCS / page).read_text().partition("\n## Limits\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|.*\| (.*) \|$", section, re.M)[1:]
    number = rf"(?<![\w.])(\d+(?:,\d{{3}})*(?:\.\d+)?) ?({'|'.join(filter(None, UNITS))})?"
    return [
        [float(digits.replace(",", "")) * UNITS[unit] for digits, unit in re.findall(number, cell)]
        for cell in cells
    ]


def longest(pattern):
    return max(length for length in range(1000) if pattern.fullmatch("a" * length))


def test_the_table_of_limits():
    assert figures("guarantees.md") == [
        [limits.JOB_FILE_BYTES, limits.NESTING],
        [document.FREE_BYTES, document.GROWTH, limits.EXPANDED_FILE_BYTES],
        [limits.DEFINITION_BYTES],
        [longest(model.JOB_NAME)],
        [limits.TAGS, limits.NOTICE_RECIPIENTS],
        [limits.SCHEDULE_POINTS, limits.STEPS, limits.RETRIES],
        [limits.PARENTS, limits.CHILDREN, limits.CHAIN_DEPTH],
        [limits.RELINKED_BYTES],
        [renaming.MOST_NEIGHBOURS],
        [limits.CONCURRENCY],
        [text.LONGEST_TEXT, cron.LONGEST_EXPRESSION],
        [timetable.MOST_DATES, timetable.MOST_REGIONS],
        [durations.LONGEST, timetable.LONGEST_JITTER],
        [moments.YEARS[0], moments.YEARS[-1]],
        [AWS_TIMEOUT],
        [syntax.EXPRESSION_CHARACTERS, budget.CPU_SECONDS],
        [limits.DATA_BYTES, limits.DATA_NESTING],
        [limits.LOG_BYTES, limits.ERROR_CHARACTERS],
        [limits.FOR_EACH_ITEMS, limits.BACKFILL_SLOTS, limits.SIMULATED_RUNS],
        [limits.KEY_CHARACTERS],
        [limits.SCHEDULE_INPUT_BYTES],
        [limits.LIMITS_OF_A_JOB, limits.RATE],
        [integrations.SECRET_BYTES, secrets.SECRET_BYTES, longest(integrations._SECRET_NAME)],
        [routing.Route.most_bytes, limits.JOB_FILE_BYTES, messages.LAMBDA_BYTES],
        [limits.HEAD_BYTES],
        [jobs.MOST_JOBS, runs.MOST_RUNS],
        [errors.MOST_PROBLEMS],
        [load_template()["Parameters"]["HookRate"]["Default"]],
        [limits.EVENTS_PER_POLL, service.ANSWER_BYTES],
        [folder.FILES, feed.OCCURRENCES, hostaway.PAGE * hostaway.PAGES, inbox.MESSAGE_BYTES],
        [
            pool.MOST_CHILDREN,
            capacity.MOST_COMMANDS,
            capacity.MOST_CONNECTIONS,
            capacity.MOST_OTHER_RUNS,
            capacity.MOST_TASKS,
            capacity.MOST_TASKS,
        ],
        [hosting.MOST_CONNECTIONS, connections.PATIENCE_SECONDS, site.HELD_HOOK_BYTES],
        [limits.NOTICE_LOG_BYTES, limits.NOTICE_OUTPUT_BYTES],
        [bundle.BUNDLE_BYTES, bundle.BUNDLE_FILES],
        [settings.MOST_WORKERS, archives.UNPACKED_BYTES],
        [importing.IMPORT_SECONDS],
        [metrics.MOST_JOBS],
    ]


def test_the_limits_of_expressions():
    assert figures("expressions.md") == [
        [syntax.EXPRESSION_CHARACTERS, sandbox.DEPTH],
        [budget.CPU_SECONDS],
        [budget.VALUE_SIZE],
        [budget.TOTAL_SIZE],
        [budget.NUMBER_BITS, sandbox.RANGE_ITEMS],
    ]
