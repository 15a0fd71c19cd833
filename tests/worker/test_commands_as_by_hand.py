"""Ordinary scripts leave the same files, and end the same way, by hand and as jobs."""

import hashlib
import re
import subprocess

import pytest

SCRIPTS = {
    "pipeline": "printf 'b\\na\\nb\\n' | sort | uniq -c >counts",
    "status of a pipeline": "false | true; echo $? >status; true | false",
    "closed pipe": "{ yes; echo $? >status; } | head -n 3 >three",
    "redirections": "echo a >f; echo b >>f; ls nothing 2>err; cat <f >g",
    "swapped streams": "{ echo out; echo err >&2; } 3>&1 1>&2 2>&3 | cat >swapped",
    "own descriptors": "exec 3>three 4<three; echo x >&3; cat <&4 >copy",
    "no other descriptors": "ls /dev/fd/ >open",
    "streams closed early": "exec >&- 2>&-; sleep .1; echo late >f; exit 4",
    "streams by name": "echo a >/dev/stdout && echo b >/dev/stderr && echo c | tee /dev/fd/2 >f",
    "empty input": "cat >in; read -r line; echo $? >status; [ -t 0 ]",
    "here-document": "cat >f <<EOF\n$((6 * 7)) 'ä'\nEOF",
    "named pipe": "mkfifo p; echo through >p & cat p >f; rm p",
    "exit status": "exit 42",
    "errexit": "set -e; touch before; false; touch after",
    "unknown program": "no-such-program 2>/dev/null",
    "not executable": "touch f; ./f 2>/dev/null",
    "no #! line": "echo 'echo ran >f' >s; chmod +x s; ./s",
    "exec": "exec sh -c 'touch f; exit 5'",
    "exit trap": "trap 'echo $? >status' EXIT; exit 3",
    "signal traps": "trap 'echo . >>f' HUP INT QUIT USR1; for s in 1 2 3 10; do kill -$s $$; done",
    "ended by a signal": "touch f; kill -TERM $$; touch g",
    "kill 0": "trap 'trap - EXIT; kill 0' EXIT; sleep 600 & sleep .1; touch f",
    "kill 0, ignored": "sleep 600 & sleep .1; trap '' TERM; kill 0; wait; touch f",
    "timeout": "timeout .1 sleep 600; echo $? >status",
    "flock": "flock l sh -c 'flock -n l true; echo $? >held'; flock -n l touch free",
    "flock on a descriptor": "exec 9>l; flock -n 9 && touch got; flock -n l true",
    "lock folder": "mkdir l && trap 'rmdir l' EXIT; mkdir l 2>/dev/null",
    "wait": "for n in 1 2 3; do (sleep .05; echo $n >f$n) & done; wait; cat f? >all",
    "background work": "(sleep .2; echo late >f; echo printed) & exit 0",
    "background work after a failure": "(sleep .2; touch f) & exit 1",
    "daemon": "nohup setsid sh -c 'sleep .2; touch done' >log 2>&1 &",
    "parallel xargs": "seq 20 | xargs -P 4 -n 1 touch",
    "large output": "seq 900000; touch f",
    "large errors": "seq 900000 >&2; touch f",
    "one long line": "head -c 6000000 /dev/zero | tr '\\0' x; touch f",
    "binary output": "seq 100000 | gzip -n | tee f.gz; printf '\\377\\000\\303' >&2",
    "verbose archive": "mkdir d; cd d; seq 300 | xargs touch; tar cvf - . | tar tf - | sort >../f",
    "umask and limits": "umask >mask; ulimit -a | grep -v locks >limits; nice >priority; mkdir d",
    "folder": 'mkdir "a b"; cd "a b"; basename "$PWD" >f; ln -s f link',
}


def files(folder):
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest(),
        )
        for path in folder.rglob("*")
    }


def status_of(outcome):
    if outcome.status == "succeeded":
        return 0
    how, number = re.match(r"the command .*?(status|signal) (\d+)", outcome.error).groups()
    return int(number) if how == "status" else -int(number)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_does_the_same_as_a_job(bench, name, shell):
    by_hand, as_job = bench.folder / "by hand", bench.folder / "as job"
    by_hand.mkdir()
    as_job.mkdir()

    # A test run in the background ignores these two signals, which a terminal does not.
    direct = subprocess.run(
        ["env", "--default-signal=INT,QUIT,HUP", shell, "-c", SCRIPTS[name]],
        cwd=by_hand,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
    )
    outcome = bench.run({"kind": "shell", "shell": shell, "command": SCRIPTS[name]}, folder=as_job)

    if name == "daemon":
        bench.wait_until(lambda: (by_hand / "done").exists() and (as_job / "done").exists())
    assert status_of(outcome) == direct.returncode
    assert files(as_job) == files(by_hand)
