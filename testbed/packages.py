"""Small packages that can be installed with no index and no build tools."""

import zipfile


def write_wheel(folder, name, files, *, requires=()):
    """`files` are texts by name. `entry_points.txt` goes with the metadata."""
    about = f"{name}-1.0.dist-info"
    contents = {f"{about}/{n}" if n == "entry_points.txt" else n: t for n, t in files.items()}
    contents[f"{about}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        + "".join(f"Requires-Dist: {one}\n" for one in requires)
    )
    contents[f"{about}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    contents[f"{about}/RECORD"] = "".join(f"{one},,\n" for one in [*contents, f"{about}/RECORD"])
    wheel = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file, text in contents.items():
            archive.writestr(file, text)
    return wheel


def install(wheel, target):
    """Gives the folder to put on `PYTHONPATH`."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(target)
    return target


GREETER = {
    "entry_points.txt": """
[tockwork.actions]
greet = greeter:GREET
[tockwork.triggers]
count = greeter.counting
knock = greeter:KNOCK
""",
    "greeter/__init__.py": """
from typing_extensions import TypedDict
from tockwork.plugins import ActionKind, Delivery, Event, Needs, PushedKind, Refusal, render_text

class Greeting(TypedDict):
    who: str

async def greet(fields, step):
    return f"Hello, {render_text(fields['who'], step.scope)}!"

def receive(fields, call, secret):
    if call.parameter("token") != secret:
        return Refusal(401, "the token is wrong")
    return Delivery(Event(None, call.body.decode()), 202)

GREET = ActionKind("greet", Greeting, greet, Needs.NOTHING)
KNOCK = PushedKind(name="knock", fields=TypedDict("Knock", {}), receive=receive)
""",
    "greeter/counting.py": """
from typing_extensions import TypedDict
from tockwork.plugins import Event, Polled, PolledKind

class Fields(TypedDict):
    to: int

def poll(request):
    if request.position is None:
        return Polled([], 0)
    last = request.fields["to"]
    return Polled([Event(str(n), n) for n in range(request.position + 1, last + 1)], last)

KIND = PolledKind(name="count", fields=Fields, source=lambda job, fields: job, poll=poll)
""",
}
"""A plug-in with one kind of action, one watcher and one pushed trigger."""
