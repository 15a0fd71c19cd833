"""Where each record is stored."""

from functools import lru_cache
from hashlib import blake2b

from tockwork.engine import stored_names as stored

Key = tuple[str, str]
"""Partition and sort key."""


@lru_cache(maxsize=1024)
def scope_of(incarnation: str, key: str | None) -> str:
    """Names one key of one job. Keys are users' text, of any length, so only a digest is used."""
    text = f"{incarnation}\0{key or ''}".encode(errors="surrogatepass")
    return blake2b(text, digest_size=12).hexdigest()


def job_key(job: str) -> Key:
    return f"job#{job}", "job"


def revisions_of(job: str) -> str:
    return f"revisions#{job}"


def revision_key(job: str, revision: int, position: int = 0) -> Key:
    return revisions_of(job), f"{revision:010}.{position:010}"


def handler_use_key(handler: str, job: str) -> Key:
    return f"handler#{handler}", job


def cursor_key(job: str) -> Key:
    return f"cursor#{job}", "cursor"


def schedule_key(scope: str) -> Key:
    return f"schedule#{scope}", "cursor"


def schedules_of(incarnation: str) -> str:
    return f"schedules#{incarnation}"


def semaphore_key(job: str, incarnation: str, per: str | None = None) -> Key:
    if per is not None:
        return f"key#{scope_of(incarnation, per)}", "semaphore"
    return f"{stored.SEMAPHORES}#{job}", incarnation


def debounce_key(incarnation: str, per: str | None) -> Key:
    return f"key#{scope_of(incarnation, per)}", "debounce"


def memory_key(incarnation: str, per: str | None) -> Key:
    return f"key#{scope_of(incarnation, per)}", "memory"


def memories_of(incarnation: str) -> str:
    return f"memories#{incarnation}"


def limit_key(name: str) -> Key:
    return f"limit#{name}", "limit"


def health_key(job: str) -> Key:
    return f"health#{job}", "health"


def footprint_key(incarnation: str) -> Key:
    return f"footprint#{incarnation}", "footprint"


def watch_key(source: str) -> Key:
    return f"watch#{source}", "watch"


def slot_range_key(job: str, range_id: str) -> Key:
    return f"{stored.SLOT_RANGES}#{job}", range_id


def fan_out_key(job: str, anchor: str) -> Key:
    return f"fan-out#{job}", anchor


def join_key(job: str, join_id: str) -> Key:
    return f"join#{job}", join_id


def receipt_key(job: str, receipt_id: str) -> Key:
    return f"receipt#{job}#{receipt_id}", "receipt"


def run_key(run_id: str) -> Key:
    job, stamp, tail = run_id.rsplit(".", 2)
    return f"runs#{job}", f"{stamp}.{tail}"


SPREAD = "k"
"""Ends the id of a run that a store may keep apart from its job's other runs. Without that, the
runs of all of a job's customers would share one DynamoDB partition."""


def wait_queue_of(job: str, incarnation: str, per: str | None = None) -> str:
    if per is not None:
        return f"key-queue#{scope_of(incarnation, per)}"
    return f"{stored.WAIT_QUEUE}#{job}#{incarnation}"


def pause_queue_of(incarnation: str) -> str:
    return f"pause-queue#{incarnation}"


def debounce_queue_of(incarnation: str, per: str | None) -> str:
    return DEBOUNCE_QUEUE + scope_of(incarnation, per)


DEBOUNCE_QUEUE = "debounce-queue#"
LIMIT_QUEUE = "limit-queue#"
"""Followed by the limit's name."""
HOLD_QUEUE = "hold-queue"
HOLD_KEY = ("installation", "hold")
TICK_KEY = ("installation", "tick")
SETTINGS_KEY = ("installation", "settings")
HANDLER_LIST_KEY = ("installation", "handlers")
RENAMES = "renames"
BURST_LEASES = "burst-leases"
