"""The page in a browser. The fixture fails a test whose page logs an error or asks the network for anything."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from wayside.replays.live import LiveView, live_page
from wayside.replays.recording import Recording
from wayside.replays.replay_page import Take, replay_page
from wayside_envs.drawing import AMBER, RED, TEAL, Chart, Fact, Landmark, Layer, Size, State
from wayside_envs.logiflow.domain import LOGIFLOW

MIDDLE_OF = """([selector, colour]) => new Promise((done) => requestAnimationFrame(() => setTimeout(() => {
  const canvas = document.querySelector(selector), { width, height } = canvas, box = canvas.getBoundingClientRect();
  const { data } = canvas.getContext("2d").getImageData(0, 0, width, height), found = { x: 0, y: 0, count: 0 };
  for (let at = 0; at < width * height; at++) {
    if ((data[4 * at] << 16 | data[4 * at + 1] << 8 | data[4 * at + 2]) !== colour || data[4 * at + 3] < 255) continue;
    found.x += at % width, found.y += Math.floor(at / width), found.count++;
  }
  done(found.count ? [box.left + found.x / found.count, box.top + found.y / found.count, found.count] : null);
})))"""


@pytest.fixture
def show(open_page, tmp_path):
    def show(*takes, title="test"):
        (tmp_path / "replay.html").write_bytes(replay_page(title, takes))
        page = open_page(tmp_path / "replay.html")
        expect(page.locator(".legend b").first).not_to_be_empty()
        return page

    return show


def seek(page, time):
    page.locator("#scrub").evaluate("(at, time) => { at.value = time; at.dispatchEvent(new Event('input')) }", time)


def patch_of(page, colour, canvas=".map .front"):
    """The middle of the pixels in this colour and their number, or None."""
    return page.evaluate(MIDDLE_OF, [canvas, int(colour[1:], 16)])


def find(page, text):
    page.fill("#find", text)
    page.press("#find", "Enter")


def test_a_click_tells_why_a_train_waits_also_after_zoom_and_pan(show, meeting):
    page = show(meeting)
    seek(page, 14)
    x, y, area = patch_of(page, AMBER)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -150)
    page.mouse.down()
    page.mouse.move(x + 30, y + 40)
    page.mouse.up()
    after = patch_of(page, AMBER)
    assert after[:2] == pytest.approx([x + 30, y + 40], abs=2)
    assert after[2] > 1.8 * area
    expect(page.locator(".why")).to_have_count(0)

    page.mouse.click(*after[:2])
    expect(page.locator(".why")).to_have_text("At a red signal: Train 0 is to go first.")
    page.click(".why button")
    expect(page.locator(".why")).to_have_text("It serves a stop, and may not leave before step 15.")
    find(page, "2")
    expect(page.locator(".why")).to_have_text("Before its departure time, step 50.")
    expect(page.locator(".diagram p")).to_contain_text("Along the route of Train 2")


def test_it_plays_to_the_end_and_steps_by_key(show, meeting):
    page = show(meeting)
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#clock")).to_have_text("step 9")
    seek(page, 55)
    page.select_option("#speed", "16")
    page.click("#play")
    expect(page.locator("#clock")).to_have_text(f"step {meeting.recording.times[-1]:.0f}")
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator(".legend")).to_contain_text("Arrived3")


def test_the_diagram_shows_the_dwell_where_and_when_it_is(show, meeting):
    page = show(meeting)
    find(page, "Train 0")
    x, y, _ = patch_of(page, TEAL, ".plot canvas")
    # It stands 2 cells along a route of 17, from step 3 to step 14. The axes take 8 and 22 pixels.
    box = page.locator(".plot").bounding_box()
    assert y - box["y"] == pytest.approx(8 + (box["height"] - 30) * 2 / 17, abs=2)
    page.mouse.click(x, y)
    expect(page.locator("#clock")).to_have_text("step 8")
    expect(page.locator(".state")).to_have_text("Dwelling")


def test_the_page_counts_what_was_recorded(show, take):
    page, recording = show(take), take.recording
    middle = len(recording.times) // 3
    seek(page, recording.times[middle])
    names = [
        layer.states[int(index)].name
        for layer, columns in zip(recording.chart.layers, list(recording)[middle], strict=True)
        for index in columns["state"]
    ]
    for name, count in zip(*np.unique(names, return_counts=True), strict=True):
        expect(page.locator(".legend").get_by_text(f"{name}{count}", exact=True)).to_be_visible()
    expect(page.locator("summary")).to_have_text(f"Score {take.metrics['score']:.4f}")


def one_thing(text, times):
    """It counts the time."""
    facts = {"word": Fact(text, "word", words=[text]), "time": Fact("Time", "time")}
    layer = Layer([text], [State(text, RED, "disc", "{word} {time}", trouble=True)], Size(0, 20), facts)
    recording = Recording(Chart([[(0, 0)]], [], [layer], "second", [Landmark(text, 0, 0)]))
    for time in times:
        recording.add(time, [{"state": 0, "way": 0, "word": 0, "time": time}])
    return Take(text, {"score": 1.0, text: float("nan")}, recording)


def test_two_sides_keep_in_step_and_names_stay_text(show):
    text = "</script><img src=x onerror=alert(1)> &amp; {time} \u00fc"
    page = show(one_thing(text, [0, 10, 20]), one_thing(text, [0, 15, 30, 45]), title=text)
    page.locator(".troubles button").first.click()
    for time, shown in ((15, (10, 15)), (45, (20, 45))):
        seek(page, time)
        expect(page.locator(".why")).to_have_text([f"{text} 00:00:{seconds}" for seconds in shown])
    expect(page.locator("h1, h2")).to_have_text([text] * 5)
    expect(page.locator("img")).to_have_count(0)


def test_a_live_view_follows_its_simulator_and_gets_the_map_once(open_page):
    simulator = LOGIFLOW.referee(LOGIFLOW.sources("easy", LOGIFLOW.options())[0].draw(0), LOGIFLOW.options())
    rows, lock, answers = simulator.reset(), threading.Lock(), []
    view = LiveView(LOGIFLOW, simulator)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            self.send_response(200)
            self.end_headers()
            if self.path.startswith("/frame"):
                with lock:
                    answers.append((query["episode"], view.snapshot(*query.get("known", []))))
                self.wfile.write(json.dumps(answers[-1][1], allow_nan=False).encode())
            else:
                self.wfile.write(live_page("Live", "frame").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            page = open_page(f"http://127.0.0.1:{server.server_port}/web?episode=7")
            expect(page.locator("#clock")).to_have_text("step 0")
            find(page, "controller")
            with lock:
                simulator.step(rows.mask.argmax(axis=1))
            expect(page.locator(".why")).to_contain_text("It has sent")
            page.close()
        finally:
            server.shutdown()
    assert {episode for (episode,), _ in answers} == {"7"}
    assert ["chart" in snapshot for _, snapshot in answers[:2]] == [True, False]
