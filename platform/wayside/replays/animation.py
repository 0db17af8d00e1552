"""Recordings as a GIF, side by side and in step."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageColor

from wayside.cli.terminal import printable
from wayside.replays.picture import INK, Painter
from wayside.replays.replay_page import Take
from wayside_envs.drawing import PAPER, SLATE, Chart

MOST_FRAMES, MILLISECONDS = 240, 100


def animate(title: str, takes: Sequence[Take]) -> bytes:
    """A long episode is sampled evenly."""
    times = np.unique(np.concatenate([take.recording.times for take in takes]))
    if len(times) > MOST_FRAMES:
        times = np.linspace(times[0], times[-1], MOST_FRAMES)
    palette, content = _palette(takes[0].recording.chart), io.BytesIO()
    sides = zip(*(_pictures(title, take, times) for take in takes), strict=True)
    frames = (_beside(pictures).quantize(palette=palette, dither=Image.Dither.NONE) for pictures in sides)
    next(frames).save(content, "GIF", save_all=True, append_images=frames, duration=MILLISECONDS, loop=0)
    return content.getvalue()


def _pictures(title: str, take: Take, times: np.ndarray) -> Iterator[Image.Image]:
    recording, painter = take.recording, Painter(take.recording.chart)
    # The end of a long path says the most.
    caption = printable(f"{take.policy[-30:]} on {title[-30:]}: score {take.metrics['score']:.4f}")
    showings = np.bincount(np.searchsorted(recording.times[1:], times, "right"), minlength=len(recording.times))
    for time, frame, count in zip(recording.times, recording, showings.tolist(), strict=True):
        if count:
            yield from [painter.paint(time, frame, caption)] * count


def _beside(pictures: Sequence[Image.Image]) -> Image.Image:
    width = pictures[0].width
    image = Image.new("RGB", (width * len(pictures), max(picture.height for picture in pictures)), PAPER)
    for place, picture in enumerate(pictures):
        image.paste(picture, (place * width, 0))
    return image


def _palette(chart: Chart) -> Image.Image:
    """The chart's colours and their shades towards white. With one palette for all frames, nothing flickers."""
    used = [state.colour for layer in chart.layers for state in layer.states] + [each.colour for each in chart.strokes]
    colours = np.array([ImageColor.getrgb(colour) for colour in dict.fromkeys([INK, SLATE, *used])])[:255]
    shades = np.linspace(1, 0, min(8, 255 // len(colours)), endpoint=False)[:, None, None]
    entries = (255 - shades * (255 - colours)).round().astype(int).reshape(-1, 3)
    palette = Image.new("P", (1, 1))
    # Pillow matches colours roughly, and would take a very light shade for the paper.
    palette.putpalette([255, 255, 255, *entries[entries.min(axis=1) < 245].ravel().tolist()])
    return palette
