import re

import pytest
from playwright.sync_api import expect

from testbed.browser import PHONE, button, card, drag, field, middle, sign_in, tab
from testbed.waiting import eventually
from tests.console import one_tab

signed_in, page, visit = one_tab.signed_in, one_tab.page, one_tab.visit

SWITCH = {"kind": "switch", "cases": [{"when": "true", "branch": "big"}], "default": "small"}


def after(parent, **keys):
    return {"kind": "afterParent", "parent": parent, **keys}


def node(page, name):
    return page.locator(f"[data-name={name}]")


def place(page, name):
    return node(page, name).evaluate("node => node.style.transform")


def connect(page, source, target):
    drag(page, middle(node(page, source).locator(".handle")), middle(node(page, target)))


def edge(page, source, target):
    return page.get_by_role("button", name=f"{source} to {target}:")


@pytest.fixture
def pipeline(save):
    save("alarm")
    save("fetch", onFailure="alarm")
    save("choose", schedule=after("fetch"), action=SWITCH)
    save("report", schedule=after("choose", branch="big", on="completed"))
    save("constructor", schedule="0 9 1 1 *")


def test_edges_are_labelled_and_nodes_follow_live_state(page, visit, pipeline, save, server):
    save("join", schedule={"kind": "afterAll", "parents": ["fetch", "report"]})
    save("alarm", action={"kind": "shell", "command": "exit 1"})
    visit("/graph")
    expect(edge(page, "fetch", "choose")).to_have_text("succeeded")
    expect(edge(page, "choose", "report")).to_have_text("completed · big")
    expect(edge(page, "fetch", "alarm")).to_have_text("onFailure")
    expect(edge(page, "report", "join")).to_have_text("all succeeded")
    lefts = [middle(node(page, name))[0] for name in ("fetch", "choose", "report", "join")]
    assert lefts == sorted(set(lefts))

    server.finish("alarm")
    expect(node(page, "alarm")).to_have_accessible_name(re.compile("^alarm Failing"))
    expect(node(page, "alarm")).to_have_class(re.compile("tone-bad"))


def test_a_dragged_node_takes_its_edges_along_and_is_remembered(page, visit, pipeline):
    visit("/graph")
    first, (x, y) = place(page, "choose"), middle(node(page, "choose"))
    label = middle(edge(page, "fetch", "choose"))
    drag(page, (x, y), (x + 40, y + 120))
    assert middle(node(page, "choose")) == pytest.approx((x + 40, y + 120), abs=1.5)
    assert middle(edge(page, "fetch", "choose"))[1] > label[1] + 20

    moved = place(page, "choose")
    page.reload()
    assert place(page, "choose") == moved != first
    button(page, "Tidy up").click()
    assert place(page, "choose") == first


def test_panning_and_zooming(page, visit, pipeline):
    visit("/graph")
    fetch = node(page, "fetch")
    before, corner = fetch.bounding_box(), page.locator(".canvas").bounding_box()
    drag(page, (corner["x"] + 10, corner["y"] + 10), (corner["x"] + 60, corner["y"] + 40))
    assert fetch.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)

    pointer = middle(fetch)
    page.mouse.move(*pointer)
    page.mouse.wheel(0, -100)
    page.wait_for_function(
        "width => document.querySelector('.node').getBoundingClientRect().width > width + 10",
        arg=before["width"],
    )
    assert middle(fetch) == pytest.approx(pointer, abs=1.5)
    page.keyboard.press("f")
    assert fetch.bounding_box() == pytest.approx(before, abs=1)


def test_two_fingers_zoom(browser, client, pipeline):
    with tab(browser, **PHONE) as page:
        sign_in(page, client.url, client.token)("/graph")
        width = node(page, "fetch").bounding_box()["width"]
        touches = page.context.new_cdp_session(page)
        for kind, spread in [("touchStart", 30), ("touchMove", 45), ("touchMove", 60)]:
            points = [{"x": 180 + side * spread, "y": 590, "id": side + 1} for side in (-1, 1)]
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        assert node(page, "fetch").bounding_box()["width"] == pytest.approx(2 * width, rel=0.1)


def test_drawing_an_edge_adds_a_point_which_can_be_undone(page, visit, pipeline, client):
    visit("/graph")
    connect(page, "report", "constructor")
    expect(edge(page, "report", "constructor")).to_have_text("succeeded")
    assert client.job("constructor")["definition"]["schedule"] == ["0 9 1 1 *", after("report")]
    button(page, "Undo").click()
    expect(edge(page, "report", "constructor")).to_have_count(0)
    assert client.job("constructor")["definition"]["schedule"] == "0 9 1 1 *"


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("report", "fetch", "cycle"),
        ("alarm", "fetch", "cycle"),
        ("fetch", "choose", "already"),
        ("choose", "report", "run twice"),
    ],
)
def test_a_cycle_or_a_repeat_is_refused(page, visit, pipeline, client, source, target, message):
    revision = client.job(target)["revision"]
    visit("/graph")
    connect(page, source, target)
    expect(page.locator(".toast.tone-bad")).to_contain_text(message)
    assert client.job(target)["revision"] == revision


@pytest.mark.parametrize(("source", "runs"), [("extract", 1), ("audit", 1), ("extract", 2)])
def test_a_second_route_is_joined_or_saved_knowingly(page, visit, save, server, source, runs):
    save("extract")
    save("load", schedule=after("extract"))
    save("audit", schedule=after("extract"))
    save("report", schedule=after("load"), overlap="allow")
    visit("/graph")
    connect(page, source, "report")
    expect(page.get_by_role("dialog")).to_contain_text("One run of extract can start report twice")
    assert server.client.job("report")["definition"]["schedule"] == after("load")
    button(page, "Wait for all, and run once" if runs == 1 else "Let it run twice").click()
    expect(edge(page, source, "report")).to_have_text("all succeeded" if runs == 1 else "succeeded")

    root = server.finish("extract")["id"]
    eventually(lambda: server.client.pipeline(root)["status"] == "succeeded")
    assert len(server.runs("report")) == runs
    button(page, "Undo").click()
    expect(edge(page, source, "report")).to_have_count(0)
    assert server.client.job("report")["definition"]["schedule"] == after("load")


def test_a_changed_edge_asks_too_and_no_join_drops_a_branch(page, visit, pipeline, save, client):
    save("small", schedule=after("choose", branch="small"))
    save("end", schedule=[after("small"), after("choose", branch="big")])
    revision = client.job("end")["revision"]
    visit("/graph")
    edge(page, "choose", "end").click()
    field(page, "On branch").fill("small")
    button(page, "Save").click()
    expect(button(page, "Let it run twice")).to_be_visible()
    expect(button(page, "Wait for all, and run once")).to_have_count(0)
    button(page.get_by_role("dialog"), "Cancel").click()
    assert client.job("end")["revision"] == revision


def test_changing_and_removing_an_edge(page, visit, pipeline, client):
    visit("/graph")
    edge(page, "choose", "report").click()
    field(page, "On branch").fill("tiny")
    button(page, "Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("tiny")
    field(page, "On branch").fill("small")
    button(page, "Save").click()
    expect(edge(page, "choose", "report")).to_have_text("completed · small")
    edge(page, "choose", "report").click()
    button(page, "Remove this edge").click()
    expect(edge(page, "choose", "report")).to_have_count(0)
    assert client.job("report")["parents"] == []


def test_the_keyboard_moves_and_connects(page, visit, pipeline, client):
    visit("/graph?job=report")
    expect(page.locator(".node")).to_have_count(4)
    before = place(page, "report")
    node(page, "report").press("ArrowDown")
    assert place(page, "report") != before
    page.keyboard.press("c")
    page.keyboard.type("constr")
    page.keyboard.press("Enter")
    expect(edge(page, "report", "constructor")).to_be_attached()
    assert client.job("constructor")["parents"] == ["report"]
    node(page, "fetch").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("fetch")


def test_the_keyboard_reaches_edges_and_undo(page, visit, pipeline, client):
    visit("/graph")
    node(page, "choose").press("Tab")
    expect(edge(page, "choose", "report")).to_be_focused()
    page.keyboard.press("Enter")
    button(page, "Remove this edge").press("Enter")
    expect(edge(page, "choose", "report")).to_have_count(0)
    expect(node(page, "choose")).to_be_focused()
    button(page, "Dismiss").press("Enter")
    page.keyboard.press("u")
    expect(edge(page, "choose", "report")).to_have_text("completed · big")


def test_an_edge_whose_answer_was_lost_is_shown_as_saved(page, visit, pipeline):
    visit("/graph")
    one_tab.lose_the_next_answer(page, "PUT")
    connect(page, "report", "constructor")
    expect(edge(page, "report", "constructor")).to_be_visible()
    expect(page.locator(".toast")).to_contain_text("constructor now runs after report")


@pytest.mark.parametrize("by", ["mouse", "touch"])
def test_a_node_where_the_inspector_opens_is_opened_and_not_run(browser, server, pipeline, by):
    with tab(browser, **(PHONE if by == "touch" else {})) as page:
        sign_in(page, server.client.url, server.client.token)("/graph")
        node(page, "fetch").focus()
        spot = middle(button(page, "Run now"))
        page.keyboard.press("Escape")
        drag(page, middle(node(page, "fetch")), spot)
        if by == "touch":
            page.touchscreen.tap(*spot)
            expect(card(page, "Selected job")).to_contain_text("fetch")
            assert page.evaluate("at => !!document.elementFromPoint(...at).closest('.node')", spot)
            page.touchscreen.tap(*spot)
        else:
            page.mouse.dblclick(*spot, delay=60)
        expect(page.get_by_role("heading", level=1)).to_have_text("fetch")
        assert server.runs("fetch") == []


def test_a_double_click_on_a_handle_or_a_label_changes_nothing(page, visit, pipeline, client):
    revisions = {name: client.job(name)["revision"] for name in ("constructor", "choose")}
    visit("/graph")
    handle = node(page, "report").locator(".handle")
    handle.click()
    spot = middle(page.get_by_role("option", name="constructor"))
    page.keyboard.press("Escape")
    edge(page, "fetch", "choose").click()
    remove = middle(button(page, "Remove this edge"))
    page.keyboard.press("Escape")
    for control, (x, y) in [(handle, spot), (edge(page, "fetch", "choose"), remove)]:
        left, top = middle(control)
        corner = page.locator(".canvas").bounding_box()
        start = corner["x"] + corner["width"] / 2, corner["y"] + 5
        drag(page, start, (start[0] + x - left, start[1] + y - top))
        page.mouse.dblclick(x, y, delay=150)
        expect(page.get_by_role("dialog")).to_be_visible()
        page.keyboard.press("Escape")
    assert {name: client.job(name)["revision"] for name in revisions} == revisions


def test_the_graph_follows_changes_made_elsewhere(page, visit, pipeline, save, client):
    visit("/graph?job=fetch")
    node(page, "report").wait_for()
    save("report", schedule=after("fetch"))
    save("newcomer", schedule=after("choose"))
    expect(edge(page, "fetch", "report")).to_be_attached()
    expect(edge(page, "choose", "newcomer")).to_be_attached()
    expect(edge(page, "choose", "report")).to_have_count(0)
    client.delete("report")
    expect(node(page, "report")).to_have_count(0)


def test_a_pipeline_run_colours_the_graph(page, visit, save, client):
    save("list", action={"kind": "value", "value": "{{ $input }}"})
    each = {"kind": "shell", "command": "exit {{ $item }}"}
    save("each", schedule=after("list", forEach="$parent"), action=each)
    save("cleanup", schedule=after("list", on="failed"))
    for statuses in ([0, 1, 0], [0]):
        client.wait(client.run("list", statuses)["id"])
    visit("/graph")
    button(page, "Colour by run").click()
    page.get_by_role("option", name="On demand").click()
    expect(page.get_by_role("option")).to_have_count(2)
    page.get_by_role("option").last.click()
    expect(node(page, "each")).to_contain_text("1 failed, 2 succeeded")
    expect(node(page, "each")).to_have_class(re.compile("tone-bad"))
    expect(node(page, "list")).to_contain_text("Succeeded")
    expect(node(page, "cleanup")).to_contain_text("Not run")
    button(page, "Clear").click()
    expect(node(page, "list")).to_contain_text("Healthy")

    visit(f"/graph?job=list&run={client.job('list')['recent'][-1]['id']}")
    node(page, "each").click()
    card(page, "Selected job").get_by_role("link", name="1 failed").click()
    expect(page.locator(".callout.tone-bad")).to_be_visible()


def test_in_a_graph_of_200_a_pipeline_is_found_read_and_edited_in_place(page, visit, save):
    def name(customer, stage):
        return f"warehouse-export-for-customer-{customer:02}-nightly-stage-{stage}"

    for customer in range(100):
        save(name(customer, 0))
        save(name(customer, 1), schedule=after(name(customer, 0)))
    first, second = node(page, name(73, 0)), node(page, name(73, 1))
    visit("/graph")
    first.wait_for()
    page.keyboard.press("f")
    page.keyboard.press("/")
    page.keyboard.type("73-nightly-stage-0")
    page.keyboard.press("Enter")
    for one in (first, second):
        expect(one).to_be_in_viewport(ratio=0.99)
        assert one.locator("strong").evaluate("name => name.scrollWidth <= name.clientWidth")
    expect(first).to_be_focused()
    before = first.bounding_box()
    assert before["height"] > 40

    page.keyboard.press("c")
    page.keyboard.type("02-nightly-stage-1")
    page.keyboard.press("Enter")
    expect(edge(page, name(73, 0), name(2, 1))).to_be_in_viewport()
    assert first.bounding_box() == pytest.approx(before, abs=1)


def test_a_reader_can_look_at_edges_and_is_offered_no_change(browser, client, pipeline):
    with tab(browser) as page:
        sign_in(page, client.url, client.create_token("viewer", "read")["token"])("/graph")
        node(page, "choose").click()
        expect(card(page, "Selected job")).to_contain_text("After fetch")
        expect(page.locator(".handle, .inspector .button")).to_have_count(0)
        edge(page, "choose", "report").click()
        expect(page.get_by_role("dialog")).to_contain_text("has finished on branch big")
        expect(page.get_by_role("dialog").locator(".button")).to_have_accessible_name("Close")
        page.evaluate("location.hash = '/jobs/report/edit'")
        expect(page.locator(".empty")).to_contain_text("Your token cannot change jobs")
