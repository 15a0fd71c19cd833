"""What holds for every view: the token, users' text, the keyboard, and small screens."""

import re

from playwright.sync_api import expect

from testbed.browser import PHONE, button, card, field, sign_in, tab
from testbed.server import Server, eventually

MARKUP = '<img id="planted" src="x" onerror="planted=1"><script>planted=1</script>'


def test_the_token_is_taken_from_the_link_and_removed_from_it(page, client):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{client.url}/#token={client.token}")
    expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()
    assert page.url == f"{client.url}/#/jobs"
    assert all(url.startswith(client.url) and client.token not in url for url in asked)
    page.go_back()
    assert page.url == "about:blank"


def test_without_the_token_there_is_only_a_way_to_give_it(page, client, save):
    save("private")
    page.goto(f"{client.url}/#/jobs/private")
    field(page, "Token").fill("wrong…")
    button(page, "Sign in").click()
    expect(page.get_by_text("did not accept")).to_be_visible()
    field(page, "Token").fill(f' "{client.token}", ')
    button(page, "Sign in").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("private")


def test_a_bad_link_neither_replaces_a_good_token_nor_passes_for_an_outage(page, client, save):
    save("kept")
    page.goto(f"{client.url}/#token={client.token[:9]}…")
    expect(page.get_by_text("did not accept")).to_be_visible()
    visit = sign_in(page, client.url, client.token)
    page.goto("about:blank")
    page.goto(f"{client.url}/#token=old")
    expect(button(page, "Run kept now")).to_be_visible()
    visit("/jobs")
    expect(button(page, "Run kept now")).to_be_visible()


def test_a_reader_is_offered_no_change_and_signing_in_again_keeps_what_was_typed(
    page, client, save, server
):
    save("job", schedule="0 9 1 1 *")
    run = server.finish("job")["id"]
    visit = sign_in(page, client.url, client.create_token("reader", "read")["token"])
    changes = re.compile("Run .*now|Run with|Rerun|Pause|Edit|New job|Delete|Backfill")
    for path, content in {"/jobs": ".jobs", "/jobs/job": ".runs", f"/runs/{run}": ".code"}.items():
        visit(path)
        expect(page.locator(".bar .tag")).to_have_text("Read-only")
        page.locator(content).first.wait_for()
        for role in ("button", "link"):
            expect(page.get_by_role(role, name=changes)).to_have_count(0)

    page.goto(f"{client.url}/#/jobs/job")
    page.goto(f"{client.url}/#token={client.create_token('runner', 'read', 'run')['token']}")
    button(page, "Run with input…").click()
    field(page, "Input").fill("7")
    client.revoke_token("runner")
    field(page, "Token").fill(client.token)
    page.keyboard.press("Enter")
    button(page.get_by_role("dialog"), "Run now").click()
    eventually(lambda: [run["input"] for run in server.runs("job")] == [7, None])


def test_a_server_that_hangs_is_not_responding(page, visit):
    page.clock.install()
    visit("/jobs")
    expect(button(page, "Scheduler healthy")).to_be_visible()
    page.route("**/v1/**", lambda route: None)

    def has_noticed():
        page.clock.fast_forward("00:15")
        return button(page, "Not responding").is_visible()

    eventually(has_noticed)


def test_a_server_that_has_gone_is_reported_and_the_page_is_kept(page, tmp_path):
    with Server(tmp_path, jobs={"kept": {"action": {"kind": "value", "value": 1}}}) as server:
        sign_in(page, server.client.url, server.client.token)
        expect(button(page, "Run kept now")).to_be_visible()
    expect(button(page, "No connection")).to_be_visible()
    button(page, "Run kept now").click()
    expect(page.locator(".toast")).to_contain_text("does not answer")


def test_views_load_by_themselves_once_the_server_is_back(page, visit, save):
    def go_without_a_server(path, content):
        page.route("**/*", lambda route: route.abort())
        page.evaluate("path => (location.hash = path)", path)
        expect(page.locator(".empty")).to_contain_text("The server does not answer.")
        expect(button(page, "No connection")).to_be_visible()
        page.unroute("**/*")
        expect(page.locator(content)).to_be_visible()

    save("kept")
    # The first time, the view's code is missing as well as its data.
    go_without_a_server("/graph", ".node")
    page.keyboard.type("gj")
    expect(button(page, "Run kept now")).to_be_visible()
    go_without_a_server("/graph", ".node")


def test_a_view_that_cannot_be_refreshed_is_not_passed_off_as_fresh(page, visit, save):
    save("kept")
    expect(button(page, "Run kept now")).to_be_visible()
    busy = {"error": "Unavailable", "message": "the table is throttled"}
    page.route("**/v1/jobs?*", lambda route: route.fulfill(status=503, json=busy))
    button(page, "Not up to date").click()
    expect(page.get_by_role("dialog")).to_contain_text("The table is throttled.")
    page.keyboard.press("Escape")
    page.unroute("**/v1/jobs?*")
    expect(button(page, "Scheduler healthy")).to_be_visible()


def test_markup_stays_text(page, visit, save, server):
    script = 'printf %s "$0"; printf %s "$0" >&2; exit $1'
    command = ["sh", "-c", script, MARKUP, "{{ $input.exit }}"]
    save(
        "job",
        description=MARKUP,
        tags=["<b id=planted>"],
        action={"kind": "shell", "command": command},
    )
    save(
        "choose", action={"kind": "switch", "cases": [{"when": "true", "branch": "<i id=planted>"}]}
    )
    save("next", schedule={"kind": "afterParent", "parent": "choose", "branch": "<i id=planted>"})
    fine, failed = (server.finish("job", {"exit": n, MARKUP: MARKUP})["id"] for n in (0, 1))
    for path, places in {
        "/jobs": [".name p", "td.schedule", ".tag"],
        "/jobs/job": [".description", ".callout", "td.result", ".code"],
        "/jobs/next/edit": [".sentence"],
        f"/runs/{fine}": [".log", "[aria-label=Output]", "[aria-label=Input]"],
        f"/runs/{failed}": [".callout"],
        "/graph": [".edge-label"],
        f"/jobs?tag={MARKUP}": [".chosen"],
    }.items():
        visit(path)
        for place in places:
            expect(page.locator(place, has_text=re.compile("<.*planted")).first).to_be_visible()
        assert page.evaluate("typeof planted") == "undefined"


def test_the_keyboard_alone_gets_around(page, visit, save, server):
    save("alpha")
    save("beta")
    visit("/jobs")
    expect(page.locator("[data-row]")).to_have_count(2)
    for key in ("j", "j", "Shift+R"):
        page.keyboard.press(key)
    eventually(lambda: server.runs("beta"))
    page.keyboard.press("k")
    page.keyboard.press("Enter")
    card(page, "History").wait_for()
    expect(page).to_have_title("alpha · Tockwork")

    page.keyboard.press("Control+k")
    page.keyboard.type("bet")
    page.keyboard.press("Enter")
    expect(page).to_have_title("beta · Tockwork")
    page.keyboard.type("gj")
    expect(page).to_have_title("Jobs · Tockwork")
    page.keyboard.type("/gR")
    expect(field(page, "Search jobs")).to_have_value("gR")
    page.keyboard.press("Tab")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    expect(button(page, "Tags")).to_be_focused()
    assert server.runs("alpha") == []


def test_the_theme_follows_the_system_until_it_is_switched(page, visit):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    button(page, "Switch between light and dark").click()
    page.reload()
    assert not is_dark()


def test_enter_in_the_search_goes_to_a_match_however_soon_it_comes(page, visit, save):
    save("alpha")
    save("beta")
    visit("/jobs")
    expect(page.locator("[data-row]")).to_have_count(2)
    page.keyboard.type("/b\n")
    expect(page.locator("[data-row]")).to_have_text(["beta"])
    expect(page.locator("[data-row]")).to_be_focused()


def test_a_message_stays_while_it_is_pointed_at(page, visit, save):
    save("job")
    page.clock.install()
    visit("/jobs")
    button(page, "Run job now").click()
    page.locator(".toast").hover()
    page.clock.fast_forward("01:00")
    expect(page.get_by_role("link", name="View run")).to_be_visible()
    page.mouse.move(0, 0)
    page.clock.fast_forward("01:00")
    expect(page.locator(".toast")).to_have_count(0)


def test_no_view_is_wider_than_a_phone(browser, client, save, server):
    name = "a_very_long_name_" * 5
    save(name, description="word" * 80, tags=["t" * 40], schedule="1,7,19 3,9 * Jan,Mar Mon-Fri")
    run = server.finish(name, "x" * 500)["id"]
    with tab(browser, **PHONE) as page:
        visit = sign_in(page, client.url, client.token)
        for path, content in {
            "/jobs": ".jobs",
            f"/jobs/{name}": ".runs",
            f"/jobs/{name}/edit": ".next-runs",
            f"/jobs/{name}/grid": ".cell",
            f"/jobs/{name}/revisions": ".entries",
            f"/jobs/{name}/schedules": ".empty",
            "/runs": ".runs",
            f"/runs/{run}": ".code",
            f"/graph?job={name}": ".inspector",
            "/timeline": ".lanes",
        }.items():
            visit(path)
            page.locator(content).first.wait_for()
            for label in ("Scheduler healthy", "Switch between light and dark"):
                expect(button(page, label)).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == 320, path


def test_a_phone_shows_the_whole_of_the_next_run(browser, client, save):
    save("job", schedule={"kind": "interval", "every": "23h50m"})
    with tab(browser, **PHONE) as page:
        sign_in(page, client.url, client.token)
        assert page.locator("td.next").evaluate("cell => cell.scrollWidth <= cell.clientWidth")
