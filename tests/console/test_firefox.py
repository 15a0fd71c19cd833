"""The main paths, in the other engine."""

from testbed.firefox import firefox

NOTE_ERRORS = """
    window.errors = [];
    addEventListener("error", (event) => errors.push(event.message));
    addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
"""


def test_a_pipeline_is_made_run_inspected_and_repaired(tmp_path, save, client, server):
    with firefox(tmp_path) as page:
        page.send("Navigate", url=f"{client.url}/#token={client.token}")
        page.evaluate(NOTE_ERRORS)
        page.click("a", "New job")
        page.fill("Name", "first")
        page.click("input", "On-Demand")
        page.fill("YAML", "action: {kind: value, value: '{{ $input }}'}")
        page.click("button", "Create job")
        page.find("[aria-label=History]")
        after = {"kind": "afterParent", "parent": "first"}
        save("second", schedule=after, action={"kind": "shell", "command": "echo no >&2; exit 1"})

        page.click("button", "Run with input…")
        page.fill("Input", '{"id": 9007199254740993}')
        page.click("dialog button", "Run now")
        page.click("a", "View run")
        page.find("[aria-label=Output] .json-literal", "9007199254740993")

        page.click("a", "Show beside other pipeline runs")
        page.click(".cell.failed")
        page.find(".log span", "no")
        page.send("Back")
        save("second", schedule=after)
        page.find(".grid")
        page.click("button", "Rerun failed")
        page.find(".cell.succeeded + .cell.succeeded")

        for keys, content in {"gg": ".edge-label", "gt": "a.lane-name", "gr": ".runs"}.items():
            page.press(keys)
            page.find(content)
        page.press("gj")
        page.click("button", "Pause first")
        page.find("button", "Resume first")
        assert page.evaluate("return errors") == []
    assert client.job("first")["paused"]
    assert len(server.runs("first")) == 1
