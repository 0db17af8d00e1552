"""Frames as pictures, with no display. replay_map.js draws the same shapes in a browser."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from wayside_envs.drawing import PAPER, SLATE, Chart, Frame, Layer, Size

WIDTH, MARGIN, BAND = 720, 44, 24
"""In pixels. There is a band for the caption above the map, and two for the legend below it."""
FINE = 2
"""Pillow does not smooth edges, so pictures are drawn this many times as large, and then reduced."""
INK = "#1b2430"
GOLDEN_ANGLE = 2.39996


class Painter:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        ways = [np.asarray(way, float).reshape(-1, 2) for way in chart.ways]
        corners = np.concatenate(ways)
        low, span = corners.min(axis=0), np.ptp(corners, axis=0)
        self._scale = FINE * (WIDTH - 2 * MARGIN) / (span.max() or 1)
        height = 2 * round((span[1] * self._scale / FINE + 2 * MARGIN + 3 * BAND) / 2)
        self._origin = FINE * np.array([WIDTH, height - BAND]) / 2 - (low + span / 2) * self._scale
        self._ways = [way * self._scale + self._origin for way in ways]
        self._lengths = [np.append(0, np.hypot(*np.diff(way, axis=0).T).cumsum()) for way in self._ways]
        self._font, self._small_font = (ImageFont.load_default(FINE * size) for size in (14, 11))
        self._background = Image.new("RGB", (FINE * WIDTH, FINE * height), PAPER)
        pen = ImageDraw.Draw(self._background)
        self._draw_strokes(pen)
        self._labels = self._place_labels(pen)
        self._draw_legend(pen)

    def paint(self, time: float, frame: Frame, caption: str = "") -> Image.Image:
        image = self._background.copy()
        pen = ImageDraw.Draw(image)
        for layer, columns in zip(self._chart.layers, frame, strict=True):
            self._draw_layer(pen, layer, columns)
        for corner, label in self._labels:
            image.paste(label, corner, label)
        pen.text((FINE * 10, FINE * 8), caption, INK, self._font)
        pen.text((FINE * (WIDTH - 10), FINE * 8), clock_text(self._chart.clock, time), INK, self._font, "ra")
        return image.reduce(FINE)

    def _pixels(self, size: Size) -> float:
        return max(size.units * self._scale, FINE * size.pixels)

    def _draw_strokes(self, pen: ImageDraw.ImageDraw) -> None:
        for stroke in self._chart.strokes:
            if (width := round(self._pixels(stroke.width))) >= FINE:
                for way in stroke.ways:
                    pen.line(self._ways[way].ravel().tolist(), stroke.colour, width)

    def _place_labels(self, pen: ImageDraw.ImageDraw) -> list[tuple[tuple[int, int], Image.Image]]:
        """Each name as a small picture, with the place of its corner."""
        taken, labels = np.zeros((0, 3)), []
        lift = FINE * 10 + max(self._pixels(layer.size) for layer in self._chart.layers) / 2
        for mark in self._chart.landmarks:
            x, y = np.array([mark.x + mark.right, mark.y - mark.up]) * self._scale + self._origin
            half = pen.textlength(mark.name, self._small_font) / 2 + FINE * 6
            x, y = (x + half, y) if mark.right else (x, y - lift)
            x = min(max(x, half), FINE * WIDTH - half)
            if not ((abs(taken[:, 0] - x) < taken[:, 2] + half) & (abs(taken[:, 1] - y) < FINE * 24)).any():
                label = Image.new("RGBA", (round(2 * half), FINE * 20), f"{PAPER}00")
                halo: dict[str, Any] = {"stroke_width": FINE, "stroke_fill": PAPER}
                ImageDraw.Draw(label).text((half, FINE * 10), mark.name, SLATE, self._small_font, "mm", **halo)
                labels.append(((round(x - half), round(y - FINE * 10)), label))
                taken = np.vstack([taken, (x, y, half)])
        return labels

    def _draw_legend(self, pen: ImageDraw.ImageDraw) -> None:
        shown = [state for layer in self._chart.layers[::-1] for state in layer.states if state.shape != "hidden"]
        entries = {state.name: (state.colour, state.shape == "disc") for state in shown}
        entries |= {stroke.name: (stroke.colour, False) for stroke in self._chart.strokes if stroke.name}
        x, y = FINE * 10.0, self._background.height - FINE * 1.4 * BAND
        for name, (colour, is_ring) in entries.items():
            length = pen.textlength(name, self._small_font) + FINE * 26
            if x + length > FINE * WIDTH:
                x, y = FINE * 10, y + FINE * 18
            box = x, y - FINE * 4, x + FINE * 8, y + FINE * 4
            pen.rounded_rectangle(box, FINE * 4 * is_ring, PAPER if is_ring else colour, colour, FINE * 2)
            pen.text((x + FINE * 13, y), name, SLATE, self._small_font, "lm")
            x += length

    def _draw_layer(self, pen: ImageDraw.ImageDraw, layer: Layer, columns: Mapping[str, Any]) -> None:
        size, piles = self._pixels(layer.size), Counter[tuple[int, float]]()
        held, full = (np.asarray(columns[key], float) for key in layer.gauge) if layer.gauge else (0.0, 0.0)
        levels = np.clip(held / np.where(full > 0, full, np.inf), 0, 1)
        table = np.broadcast_arrays(columns["state"], columns["way"], columns.get("along", 0), levels, layer.names)[:-1]
        is_drawn = np.array([state.shape != "hidden" for state in layer.states])[table[0].astype(int)] & (table[1] >= 0)
        for index, way, along, level in sorted(np.column_stack(table)[is_drawn].tolist(), key=lambda row: row[0]):
            state, way = layer.states[int(index)], int(way)
            if state.shape == "bar":
                self._draw_bar(pen, way, level, layer.size, state.colour)
                continue
            at = self._point(way, along)
            if state.shape == "wagon":
                heading = self._point(way, along + 0.01) - self._point(way, along - 0.01)
                reach = heading / (np.hypot(*heading) or 1) * size * 0.9
                pen.line([*(at - reach), *(at + reach)], state.colour, round(size))
            elif state.shape == "crate":
                rank = piles[way, along]
                piles[way, along] += 1
                radius = size * (state.gap**2 + 0.38 * rank) ** 0.5
                at += radius * np.array([np.cos(rank * GOLDEN_ANGLE), np.sin(rank * GOLDEN_ANGLE)])
                pen.rectangle([*(at - size * 0.4), *(at + size * 0.4)], state.colour)
            else:
                box = [*(at - size / 2), *(at + size / 2)]
                pen.ellipse(box, PAPER)
                if level > 0:
                    pen.pieslice(box, -90, 360 * level - 90, _tint(state.colour))
                pen.ellipse(box, outline=state.colour, width=round(max(size / 10, FINE * (1 + state.trouble))))

    def _draw_bar(self, pen: ImageDraw.ImageDraw, way: int, level: float, size: Size, colour: str) -> None:
        lengths = self._lengths[way]
        length = min(max(level * lengths[-1], size.units * self._scale), lengths[-1])
        if length >= FINE * 1.5:
            points = [self._point(way, 1 - length / lengths[-1]), self._ways[way][lengths > lengths[-1] - length]]
            pen.line(np.vstack(points).ravel().tolist(), colour, round(self._pixels(size)))

    def _point(self, way: int, along: float) -> np.ndarray:
        lengths = self._lengths[way]
        return np.array([np.interp(along * lengths[-1], lengths, values) for values in self._ways[way].T])


def clock_text(clock: str, time: float) -> str:
    if clock == "step":
        return f"step {time:.0f}"
    minutes, seconds = divmod(round(time * 3600 if clock == "hour" else time), 60)
    hours, minutes = divmod(minutes, 60)
    if clock == "hour":
        return f"day {hours // 24 + 1}, {hours % 24:02}:{minutes:02}"
    return f"{hours:02}:{minutes:02}:{seconds:02}"


def _tint(colour: str) -> tuple[int, ...]:
    """Halfway to white."""
    return tuple((value + 255) // 2 for value in ImageColor.getrgb(colour))
