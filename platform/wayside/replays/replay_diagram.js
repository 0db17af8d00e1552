// Time against distance along one thing's route, with all others that pass along it or beside it.

const AXIS = { left: 78, right: 10, top: 8, bottom: 22 };
const OWN = 3,
  SAME_TRACK = 1.4,
  BESIDE = 0.5; // the widths of lines

class Diagram {
  constructor(episode) {
    Object.assign(this, { episode, layer: episode.layers.at(-1), size: { width: 0, height: 0 }, pieces: [] });
    this.caption = element("p", { className: "muted" });
    this.canvas = element("canvas");
    this.cursor = element("div", { className: "cursor" });
    this.plot = element("div", { className: "plot" }, this.canvas, this.cursor);
    this.element = element("div", { className: "diagram" }, this.caption, this.plot);
  }

  journey(thing) {
    return this.layer.journey(thing, this.episode.times.length);
  }

  /** The thing that spends the most frames in trouble on its way. */
  mostTroubled() {
    const frames = this.layer.names.map(() => 0);
    frames.forEach((_, thing) =>
      this.layer.spells(thing, this.episode.times.length, ({ shape, trouble }, first, end) => {
        if (shape === "wagon") frames[thing] += (end - first) * (trouble ? 1 : 0.001);
      }),
    );
    return frames.indexOf(Math.max(...frames));
  }

  /** From when until when a thing is on the map. */
  period(thing) {
    const { times } = this.episode;
    const journey = this.journey(thing);
    return journey.length ? [times[journey[0].frame], times[journey.at(-1).frame]] : [times[0], times.at(-1)];
  }

  /** The distances along the route at which it passes a place. A route that turns back passes some twice. */
  passes({ x, y, dx, dy }) {
    const { route } = this;
    const gaps = route.map((place) => (place.x - x) ** 2 + (place.y - y) ** 2);
    const found = [];
    gaps.forEach((gap, at) => {
      if (gap > this.episode.corridor ** 2 || gaps[at - 1] <= gap || gaps[at + 1] < gap) return;
      const place = route[at];
      const ahead = (x - place.x) * place.dx + (y - place.y) * place.dy;
      const crosses = Math.abs(dx * place.dx + dy * place.dy) < 0.1 && gap > this.stride ** 2 / 4;
      if (Math.abs(ahead) <= this.stride && !crosses)
        found.push({ distance: place.distance + ahead, aside: Math.sqrt(Math.max(gap - ahead ** 2, 0)) });
    });
    return found;
  }

  /** Works out the lines for a thing's route between two times. */
  follow(thing, from, until) {
    Object.assign(this, { thing, from, until, route: [], pieces: [], stride: 0 });
    const own = [];
    for (const place of this.journey(thing)) {
      const last = this.route.at(-1);
      const step = last ? Math.hypot(place.x - last.x, place.y - last.y) : 0;
      if (!last || step) this.route.push({ ...place, distance: (last?.distance ?? 0) + step });
      this.stride = Math.max(this.stride, step, this.episode.ways[place.way].length);
      own.push([{ distance: this.route.at(-1).distance, aside: 0 }]);
    }
    this.length = this.route.at(-1)?.distance ?? 0;
    const name = this.layer.names[thing];
    this.caption.textContent = this.length
      ? `Along the route of ${name}. Thin: on other tracks. \u25c7: when it is due.`
      : `${name} never moves.`;
    if (!this.length) return;
    const known = new Map();
    const { times } = this.episode;
    const passesOf = (place) => {
      const key = `${place.x},${place.y}`;
      if (!known.has(key)) known.set(key, this.passes(place));
      return known.get(key);
    };
    for (let other = 0; other < this.layer.count; other++) {
      if (other === thing) continue;
      const journey = this.layer.journey(other, lastUpTo(times, until) + 1, lastUpTo(times, from));
      this.addPieces(other, journey, journey.map(passesOf));
    }
    this.addPieces(thing, this.journey(thing), own);
  }

  addPieces(thing, journey, passes) {
    const { times } = this.episode;
    const runs = [];
    for (let at = 1; at < journey.length; at++) {
      const { frame } = journey[at];
      const before = journey[at - 1].frame;
      if (frame !== before + 1) continue;
      // A state tells what a thing did in the step that led to it.
      const now = this.layer.state(thing, frame);
      const state = now.shape === "hidden" ? this.layer.state(thing, before) : now;
      if (state.shape !== "wagon" && thing !== this.thing) continue;
      for (const start of passes[at - 1]) {
        const end = passes[at].find(({ distance }) => Math.abs(distance - start.distance) <= 2.5 * this.stride);
        if (!end) continue;
        const width = thing === this.thing ? OWN : end.aside < this.stride / 2 ? SAME_TRACK : BESIDE;
        if (!(runs.at(-1)?.at(-1).ends[2] >= times[before])) runs.push([]);
        runs
          .at(-1)
          .push({
            thing,
            colour: state.colour,
            width,
            ends: [times[before], start.distance, times[frame], end.distance],
          });
      }
    }
    // Those that only brush past, or cross without a halt, would be specks.
    for (const run of runs) {
      const reach = run.reduce((most, { ends }) => Math.max(most, Math.abs(ends[3] - run[0].ends[1])), 0);
      const halts = run.some(({ width, ends }) => width !== BESIDE && ends[1] === ends[3]);
      if (halts || thing === this.thing || reach > 2.5 * this.episode.corridor)
        for (const piece of run) this.pieces.push(piece);
    }
  }

  screenX(time) {
    return (
      AXIS.left + ((time - this.from) / (this.until - this.from || 1)) * (this.size.width - AXIS.left - AXIS.right)
    );
  }

  screenY(distance) {
    return AXIS.top + (distance / this.length) * (this.size.height - AXIS.top - AXIS.bottom);
  }

  timeAt(x) {
    return this.from + ((x - AXIS.left) / (this.size.width - AXIS.left - AXIS.right)) * (this.until - this.from);
  }

  onScreen({ ends }) {
    return ends.map((value, at) => (at % 2 ? this.screenY(value) : this.screenX(value)));
  }

  draw() {
    const pen = freshPen(this.canvas, this.size);
    if (!this.length) return;
    this.drawAxes(pen);
    pen.lineCap = "round";
    const own = this.pieces.filter(({ width }) => width === OWN);
    const others = this.pieces.filter(({ width }) => width !== OWN);
    for (const piece of [...others, ...own.map(({ ends }) => ({ ends, colour: INK, width: OWN + 2.5 })), ...own]) {
      Object.assign(pen, { strokeStyle: piece.colour, lineWidth: piece.width });
      line(pen, ...this.onScreen(piece));
    }
    Object.assign(pen, { strokeStyle: INK, lineWidth: 1.2 });
    let reached = 0;
    for (const goal of this.layer.goals[this.thing] ?? []) {
      const pass = this.passes(goal).find(({ distance }) => distance > reached);
      if (!pass) continue;
      const x = this.screenX(goal.time);
      const y = this.screenY((reached = pass.distance));
      line(pen, x - 5, y, x, y - 5, x + 5, y, x, y + 5, x - 5, y);
    }
  }

  drawAxes(pen) {
    const { width, height } = this.size;
    const taken = [];
    Object.assign(pen, { strokeStyle: "#e6eaef", fillStyle: MUTED, textAlign: "right", textBaseline: "middle" });
    for (const landmark of this.episode.landmarks) {
      for (const { distance } of this.passes(landmark)) {
        const y = this.screenY(distance);
        line(pen, AXIS.left, y, width - AXIS.right, y);
        if (taken.some((other) => Math.abs(other - y) < 12)) continue;
        taken.push(y);
        pen.fillText(landmark.name, AXIS.left - 6, y, AXIS.left - 10);
      }
    }
    const rough = ((this.until - this.from) * 80) / Math.max(width - AXIS.left, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const gap = Math.max(1, [1, 2, 5, 10].find((factor) => factor * power >= rough) * power);
    pen.textAlign = "center";
    for (let time = Math.ceil(this.from / gap) * gap; time <= this.until; time += gap) {
      const x = this.screenX(time);
      line(pen, x, AXIS.top, x, height - AXIS.bottom);
      if (x < width - 28) pen.fillText(this.episode.timeText(time), x, height - 10);
    }
  }

  showTime(time) {
    this.cursor.hidden = !this.length || time < this.from || time > this.until;
    this.cursor.style.transform = `translateX(${this.screenX(time)}px)`;
  }

  /** The thing whose line is under a point on the screen, if any. */
  thingAt(x, y) {
    let nearest;
    let least = 3;
    for (const piece of this.pieces) {
      const distance = distanceToPiece(x, y, ...this.onScreen(piece));
      if (distance < least) [nearest, least] = [piece.thing, distance];
    }
    return nearest;
  }
}
