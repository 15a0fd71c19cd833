"""Everything that is stored in the table. Fields that hold an instant end in `_at` or `_for`."""

from tockwork.engine.records.base import LANES, Payload, Place, Record, Stored
from tockwork.engine.records.flow import Debounce, Limit, Memory, Pace, QueueEntry, Semaphore
from tockwork.engine.records.installation import BurstLease, Hold, Settings, Tick
from tockwork.engine.records.jobs import (
    Author,
    Footprint,
    FormerNames,
    HandlerList,
    HandlerUse,
    Health,
    Job,
    Reconciled,
    Reconciliation,
    Rename,
    Revision,
    name_at,
    unless_vanished,
)
from tockwork.engine.records.joins import Arrival, FanOut, Join, LatestJoin, MatchedJoin
from tockwork.engine.records.keys import (
    BURST_LEASES,
    DEBOUNCE_QUEUE,
    HANDLER_LIST_KEY,
    HOLD_KEY,
    HOLD_QUEUE,
    LIMIT_QUEUE,
    RENAMES,
    SETTINGS_KEY,
    SPREAD,
    TICK_KEY,
    Key,
    cursor_key,
    debounce_key,
    debounce_queue_of,
    fan_out_key,
    footprint_key,
    handler_use_key,
    health_key,
    job_key,
    join_key,
    limit_key,
    memories_of,
    memory_key,
    pause_queue_of,
    receipt_key,
    revision_key,
    revisions_of,
    run_key,
    schedule_key,
    schedules_of,
    scope_of,
    semaphore_key,
    slot_range_key,
    wait_queue_of,
    watch_key,
)
from tockwork.engine.records.runs import (
    FAILURES,
    UNFINISHED,
    Handover,
    LimitUse,
    Missed,
    Recall,
    Receipt,
    Run,
    Status,
)
from tockwork.engine.records.slots import Cursor, KeyedSchedule, SlotRange
from tockwork.engine.records.tasks import Message, Notice, Watch

__all__ = [
    "BURST_LEASES",
    "DEBOUNCE_QUEUE",
    "FAILURES",
    "FORMAT",
    "HANDLER_LIST_KEY",
    "HOLD_KEY",
    "HOLD_QUEUE",
    "LANES",
    "LIMIT_QUEUE",
    "RENAMES",
    "SETTINGS_KEY",
    "SPREAD",
    "TICK_KEY",
    "UNFINISHED",
    "Arrival",
    "Author",
    "BurstLease",
    "Cursor",
    "Debounce",
    "FanOut",
    "Footprint",
    "FormerNames",
    "HandlerList",
    "HandlerUse",
    "Handover",
    "Health",
    "Hold",
    "Item",
    "Job",
    "Join",
    "Key",
    "KeyedSchedule",
    "LatestJoin",
    "Limit",
    "LimitUse",
    "MatchedJoin",
    "Memory",
    "Message",
    "Missed",
    "Notice",
    "Pace",
    "Payload",
    "Place",
    "QueueEntry",
    "Recall",
    "Receipt",
    "Reconciled",
    "Reconciliation",
    "Record",
    "Rename",
    "Revision",
    "Run",
    "Semaphore",
    "Settings",
    "SlotRange",
    "Status",
    "Stored",
    "Tick",
    "Watch",
    "cursor_key",
    "debounce_key",
    "debounce_queue_of",
    "fan_out_key",
    "footprint_key",
    "handler_use_key",
    "health_key",
    "job_key",
    "join_key",
    "limit_key",
    "memories_of",
    "memory_key",
    "name_at",
    "pause_queue_of",
    "receipt_key",
    "revision_key",
    "revisions_of",
    "run_key",
    "schedule_key",
    "schedules_of",
    "scope_of",
    "semaphore_key",
    "slot_range_key",
    "unless_vanished",
    "wait_queue_of",
    "watch_key",
]

FORMAT = 2

Item = (
    Job
    | Rename
    | Revision
    | HandlerUse
    | HandlerList
    | Cursor
    | Run
    | Semaphore
    | QueueEntry
    | Limit
    | Debounce
    | Memory
    | Hold
    | Health
    | Footprint
    | LatestJoin
    | Join
    | MatchedJoin
    | FanOut
    | SlotRange
    | Reconciliation
    | Receipt
    | Notice
    | Watch
    | Tick
    | BurstLease
    | Settings
)
