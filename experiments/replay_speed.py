"""The size of replay pages, and the processor time that headless Chromium takes to open and to play them.

    python experiments/replay_speed.py PAGE.html...

Times are summed over all of the browser's processes. It draws without a GPU, in a window of 1400 by 850.
The page is told that each frame took a sixtieth of a second, so its work does not depend on the load of the machine.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

FRAMES = 90
OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
PLAY = """async ([frames, zooms]) => {
  const scrub = document.getElementById("scrub"), press = (id) => document.getElementById(id).click();
  const nextFrame = (window.realFrame ??= requestAnimationFrame);
  window.requestAnimationFrame = (draw) => nextFrame(() => draw(window.steadyClock ?? 0));
  scrub.value = (Number(scrub.min) + Number(scrub.max)) / 2;
  scrub.dispatchEvent(new Event("input"));
  press("play");
  for (let frame = 0; frame < frames; frame++) {
    if (zooms) press(frame % 2 ? "zoom-out" : "zoom-in");
    window.steadyClock = (window.steadyClock ?? 1e6) + 1000 / 60;
    await new Promise(nextFrame);
  }
  press("play");
}"""


def browser_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(True) if "chrom" in child.name())


def timed(work: Callable[[], object]) -> float:
    before = browser_seconds()
    work()
    return browser_seconds() - before


def measure(page: Page, path: Path) -> str:
    opening = timed(lambda: (page.goto(path.resolve().as_uri()), page.wait_for_selector(".legend b:not(:empty)")))
    playing, zooming = (timed(lambda z=zooms: page.evaluate(PLAY, [FRAMES, z])) / FRAMES for zooms in (False, True))
    return (
        f"{path.name}: {path.stat().st_size / 1e6:.2f} MB, opens in {opening:.1f} s, "
        f"{1000 * playing:.0f} ms a frame, {1000 * zooming:.0f} ms while zooming"
    )


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for name in sys.argv[1:]:
            with browser.new_page(viewport={"width": 1400, "height": 850}) as tab:
                print(measure(tab, Path(name)), flush=True)
