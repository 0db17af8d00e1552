// A chart and its recording, as recording.py writes them.

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** The last index in [from, to) of a sorted array whose value is at most this one, or else `from`. */
function lastUpTo(sorted, value, from = 0, to = sorted.length) {
  while (to - from > 1) {
    const middle = (from + to) >> 1;
    if (sorted[middle] <= value) from = middle;
    else to = middle;
  }
  return from;
}

function runningSum(steps, start = []) {
  const sums = new Int32Array(start.length + steps.length);
  for (let index = 0, sum = 0; index < steps.length; index++) sums[start.length + index] = sum += steps[index];
  return sums;
}

/** A line on the map. */
class Way {
  constructor(points) {
    this.points = points;
    this.lengths = [0];
    for (let at = 2; at < points.length; at += 2) {
      this.lengths.push(this.lengths.at(-1) + Math.hypot(points[at] - points[at - 2], points[at + 1] - points[at - 1]));
    }
    this.length = this.lengths.at(-1);
  }

  /** Its place and direction after this share of its length, and the index of the next point. */
  at(along) {
    const { points, lengths } = this;
    if (!this.length) return { x: points[0], y: points[1], dx: 1, dy: 0, next: lengths.length };
    const piece = lastUpTo(lengths, along * this.length, 0, lengths.length - 1);
    const size = lengths[piece + 1] - lengths[piece] || 1;
    const gone = along * this.length - lengths[piece];
    const x = points[2 * piece];
    const y = points[2 * piece + 1];
    const dx = (points[2 * piece + 2] - x) / size;
    const dy = (points[2 * piece + 3] - y) / size;
    return { x: x + dx * gone, y: y + dy * gone, dx, dy, next: piece + 1 };
  }
}

/** The things of one kind. Each column of each thing is a run of changes, in the order of the frames. */
class Layer {
  constructor(described, ways) {
    Object.assign(this, described, { ways, count: described.names.length });
  }

  load({ scales, counts, frames, values }) {
    this.columns = new Map(
      Object.entries(scales).map(([name, scale], index) => [name, { scale, first: index * this.count }]),
    );
    this.starts = runningSum(counts, [0]);
    this.frames = runningSum(frames);
    this.values = runningSum(values);
    this.layouts = new Map();
  }

  change(key, frame) {
    return lastUpTo(this.frames, frame, this.starts[key], this.starts[key + 1]);
  }

  value(name, thing, frame) {
    const { scale, first } = this.columns.get(name);
    return this.values[this.change(first + thing, frame)] / scale;
  }

  state(thing, frame) {
    return this.states[this.values[this.change(thing, frame)]];
  }

  /** The frame from which a thing's state has had its present name. */
  since(thing, frame) {
    let change = this.change(thing, frame);
    const { name } = this.states[this.values[change]];
    while (change > this.starts[thing] && this.states[this.values[change - 1]].name === name) change--;
    return this.frames[change];
  }

  /** Calls `visit(state, first frame, end frame)` for each of a thing's spells in one state. */
  spells(thing, frameCount, visit) {
    for (let change = this.starts[thing], end = this.starts[thing + 1]; change < end; change++) {
      visit(
        this.states[this.values[change]],
        this.frames[change],
        change + 1 < end ? this.frames[change + 1] : frameCount,
      );
    }
  }

  /** A thing's place in each frame of a range in which it is drawn, or has just been. */
  journey(thing, frameCount, from = 0) {
    const places = [];
    this.spells(thing, frameCount, (state, first, end) => {
      if (state.shape === "hidden") return;
      for (let frame = Math.max(first, from); frame <= Math.min(end, frameCount - 1); frame++) {
        const way = this.value("way", thing, frame);
        if (way < 0 || places.at(-1)?.frame === frame) continue;
        places.push({ frame, way, ...this.ways[way].at(this.value("along", thing, frame)) });
      }
    });
    return places;
  }

  /** Where everything is in a frame. `pileX` and `pileY` spread crates out, in widths of one. */
  layout(frame) {
    if (this.layouts.has(frame)) return this.layouts.get(frame);
    if (this.layouts.size > 2) this.layouts.delete(this.layouts.keys().next().value);
    const layout = {
      drawn: this.states.map(() => []),
      counts: this.states.map(() => 0),
      way: new Int32Array(this.count),
    };
    for (const name of ["x", "y", "dx", "dy", "level", "pileX", "pileY"]) layout[name] = new Float64Array(this.count);
    const piles = new Map();
    for (let thing = 0; thing < this.count; thing++) {
      const state = this.values[this.change(thing, frame)];
      const { shape, gap } = this.states[state];
      const way = (layout.way[thing] = this.value("way", thing, frame));
      layout.counts[state]++;
      if (way < 0) continue;
      const along = shape === "bar" ? 1 : this.value("along", thing, frame);
      const place = this.ways[way].at(along);
      layout.x[thing] = place.x;
      layout.y[thing] = place.y;
      layout.dx[thing] = place.dx;
      layout.dy[thing] = place.dy;
      if (this.gauge) {
        const full = this.value(this.gauge[1], thing, frame);
        layout.level[thing] = full > 0 ? clamp(this.value(this.gauge[0], thing, frame) / full, 0, 1) : 0;
      }
      if (shape !== "hidden") layout.drawn[state].push(thing);
      if (shape === "crate") {
        const pile = 2 * way + along;
        const rank = piles.get(pile) ?? 0;
        const radius = Math.sqrt(gap * gap + 0.38 * rank);
        piles.set(pile, rank + 1);
        layout.pileX[thing] = radius * Math.cos(rank * 2.39996);
        layout.pileY[thing] = radius * Math.sin(rank * 2.39996);
      }
    }
    this.layouts.set(frame, layout);
    return layout;
  }
}

class Episode {
  constructor(chart, recording) {
    Object.assign(this, chart);
    this.ways = chart.ways.map((points) => new Way(points));
    this.layers = chart.layers.map((layer) => new Layer(layer, this.ways));
    this.box = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
    for (const points of chart.ways) {
      for (let at = 0; at < points.length; at += 2) {
        this.box.left = Math.min(this.box.left, points[at]);
        this.box.right = Math.max(this.box.right, points[at]);
        this.box.top = Math.min(this.box.top, points[at + 1]);
        this.box.bottom = Math.max(this.box.bottom, points[at + 1]);
      }
    }
    this.load(recording);
  }

  load({ times, reels }) {
    this.times = times;
    this.layers.forEach((layer, index) => layer.load(reels[index]));
  }

  /** The frame at a time, the next one, and how far it is from the one to the other. */
  moment(time) {
    const { times } = this;
    const frame = lastUpTo(times, time);
    const next = Math.min(frame + 1, times.length - 1);
    return { frame, next, share: clamp((time - times[frame]) / (times[next] - times[frame] || Infinity), 0, 1) };
  }

  timeText(time) {
    if (this.clock === "step") return `step ${Math.floor(time)}`;
    const seconds = Math.round(this.clock === "hour" ? time * 3600 : time);
    const hours = Math.floor(seconds / 3600);
    const two = (number) => String(number).padStart(2, "0");
    const minutes = two(Math.floor(seconds / 60) % 60);
    if (this.clock === "hour") return `day ${Math.floor(hours / 24) + 1}, ${two(hours % 24)}:${minutes}`;
    return `${two(hours)}:${minutes}:${two(seconds % 60)}`;
  }

  spanText(span) {
    const rounded = Math.round(span * 10) / 10;
    return `${rounded} ${{ step: rounded === 1 ? "step" : "steps", hour: "h", second: "s" }[this.clock]}`;
  }
}
