import re

import pytest
from playwright.sync_api import expect

from testbed.browser import PHONE, button, drag, field, middle, sign_in, tab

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
    [("report", "fetch", "cycle"), ("alarm", "fetch", "cycle"), ("fetch", "choose", "already")],
)
def test_a_cycle_or_a_repeat_is_refused(page, visit, pipeline, client, source, target, message):
    revision = client.job(target)["revision"]
    visit("/graph")
    connect(page, source, target)
    expect(page.locator(".toast.tone-bad")).to_contain_text(message)
    assert client.job(target)["revision"] == revision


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
