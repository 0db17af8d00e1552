// The map of one episode. picture.py draws the same shapes without a browser.

const INK = "#1b2430";
const MUTED = "#5d6877";
const FONT = getComputedStyle(document.body).fontFamily;

/** Children that are strings become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Clears a canvas, and gives a pen that measures in the page's pixels. */
function freshPen(canvas, { width, height }) {
  const pen = canvas.getContext("2d");
  const ratio = devicePixelRatio;
  const wide = Math.round(width * ratio);
  const high = Math.round(height * ratio);
  if (canvas.width !== wide || canvas.height !== high) Object.assign(canvas, { width: wide, height: high });
  pen.reset();
  pen.scale(ratio, ratio);
  pen.font = `11px ${FONT}`;
  return pen;
}

function line(pen, ...points) {
  pen.beginPath();
  for (let at = 0; at < points.length; at += 2) pen.lineTo(points[at], points[at + 1]);
  pen.stroke();
}

function label(pen, text, x, y, colour) {
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 3, lineJoin: "round", fillStyle: colour, textAlign: "center" });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function distanceToPiece(x, y, fromX, fromY, toX, toY) {
  const dx = toX - fromX;
  const dy = toY - fromY;
  const share = clamp(((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(fromX + share * dx - x, fromY + share * dy - y);
}

class MapView {
  /** `view` is the middle of the screen on the map and the pixels for a unit. All maps share it. */
  constructor(episode, view) {
    Object.assign(this, { episode, view, size: { width: 0, height: 0 } });
    const canvases = ["back", "front", "names"].map(
      (className) => (this[className] = element("canvas", { className })),
    );
    this.element = element("div", { className: "map" }, ...canvases);
  }

  pixels(size) {
    return Math.max(size.units * this.view.scale, size.pixels);
  }

  screenX(x) {
    return (x - this.view.x) * this.view.scale + this.size.width / 2;
  }

  screenY(y) {
    return (y - this.view.y) * this.view.scale + this.size.height / 2;
  }

  isVisible(x, y, margin) {
    return x > -margin && y > -margin && x < this.size.width + margin && y < this.size.height + margin;
  }

  /** Strokes a way from a share of its length to its end. Short separate lines are far quicker than one long path. */
  strokeWay(pen, way, from = 0) {
    const start = way.at(from);
    const x = this.screenX(start.x);
    const y = this.screenY(start.y);
    if (!this.isVisible(x, y, way.length * this.view.scale + pen.lineWidth)) return;
    pen.beginPath();
    pen.moveTo(x, y);
    for (let at = 2 * start.next; at < way.points.length; at += 2) {
      pen.lineTo(this.screenX(way.points[at]), this.screenY(way.points[at + 1]));
    }
    pen.stroke();
  }

  /** All that changes only with the view and the selection. */
  drawBack(selection) {
    const { episode } = this;
    const pen = freshPen(this.back, this.size);
    for (const stroke of episode.strokes) {
      Object.assign(pen, { strokeStyle: stroke.colour, lineWidth: this.pixels(stroke.width) });
      if (pen.lineWidth >= 1) for (const way of stroke.ways) this.strokeWay(pen, episode.ways[way]);
    }
    if (selection) this.drawRoute(pen, episode.layers[selection.layer], selection.thing);
    this.drawLandmarks();
    // Piles would bury the names, but names must not hide a wagon or the selection.
    const hasWagons = episode.layers.some((layer) => layer.states.some(({ shape }) => shape === "wagon"));
    this.front.style.zIndex = selection || hasWagons ? 1 : "auto";
  }

  drawLandmarks() {
    const { episode } = this;
    const pen = freshPen(this.names, this.size);
    const taken = [];
    const lift = 6 + Math.max(...episode.layers.map((layer) => this.pixels(layer.size))) / 2;
    for (const landmark of episode.landmarks) {
      let x = this.screenX(landmark.x + landmark.right);
      let y = this.screenY(landmark.y - landmark.up);
      if (!this.isVisible(x, y, 0)) continue;
      const half = pen.measureText(landmark.name).width / 2 + 6;
      if (landmark.right) [x, y] = [x + half, y + 4];
      else y -= lift;
      x = clamp(x, half, this.size.width - half);
      if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 24)) continue;
      taken.push({ x, y, half });
      label(pen, landmark.name, x, y, MUTED);
    }
  }

  drawRoute(pen, layer, thing) {
    Object.assign(pen, { strokeStyle: INK, lineWidth: Math.max(1.5, this.pixels(layer.size) / 4) });
    const ways = new Set(layer.journey(thing, this.episode.times.length).map((place) => place.way));
    if (ways.size > 1) for (const way of ways) this.strokeWay(pen, this.episode.ways[way]);
    pen.lineWidth = 1.5;
    for (const goal of layer.goals[thing] ?? []) {
      const x = this.screenX(goal.x);
      const y = this.screenY(goal.y);
      line(pen, x - 8, y, x, y - 8, x + 8, y, x, y + 8, x - 8, y);
    }
  }

  /** A function from a thing to its place on the screen at a time. Things glide from one frame to the next. */
  placer(layer, time) {
    const { frame, next, share } = this.episode.moment(time);
    const size = this.pixels(layer.size);
    const from = layer.layout(frame);
    const to = share ? layer.layout(next) : from;
    return (thing) => {
      const part = to.way[thing] < 0 ? 0 : share;
      const mix = (a, b) => a[thing] + (b[thing] - a[thing]) * part;
      return {
        x: this.screenX(mix(from.x, to.x)) + size * mix(from.pileX, to.pileX),
        y: this.screenY(mix(from.y, to.y)) + size * mix(from.pileY, to.pileY),
        dx: mix(from.dx, to.dx),
        dy: mix(from.dy, to.dy),
        level: mix(from.level, to.level),
        way: this.episode.ways[from.way[thing]],
      };
    };
  }

  drawFront(time, selection) {
    const pen = freshPen(this.front, this.size);
    const { frame } = this.episode.moment(time);
    for (const layer of this.episode.layers) {
      const place = this.placer(layer, time);
      const size = this.pixels(layer.size);
      layer.layout(frame).drawn.forEach((things, index) => {
        const { shape, colour, trouble } = layer.states[index];
        Object.assign(pen, {
          fillStyle: colour,
          strokeStyle: colour,
          lineWidth: shape === "bar" ? size : Math.max(size / 10, trouble ? 2 : 1),
        });
        for (const thing of things) {
          const at = place(thing);
          if (shape === "bar" || this.isVisible(at.x, at.y, size)) this[shape](pen, at, size, colour, layer.size.units);
        }
      });
    }
    if (selection) this.drawSelection(pen, this.episode.layers[selection.layer], selection.thing, time);
  }

  wagon(pen, { x, y, dx, dy }, size) {
    const scale = size / (Math.hypot(dx, dy) || 1);
    const onX = dx * scale;
    const onY = dy * scale;
    pen.beginPath();
    for (const [on, aside] of [
      [0.9, 0],
      [0.4, 0.5],
      [-0.8, 0.5],
      [-0.8, -0.5],
      [0.4, -0.5],
    ]) {
      pen.lineTo(x + on * onX - aside * onY, y + on * onY + aside * onX);
    }
    pen.fill();
  }

  crate(pen, { x, y }, size) {
    pen.fillRect(x - 0.4 * size, y - 0.4 * size, 0.8 * size, 0.8 * size);
  }

  disc(pen, { x, y, level }, size, colour) {
    pen.fillStyle = "#fff";
    pen.beginPath();
    pen.arc(x, y, size / 2, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
    if (level <= 0) return;
    pen.fillStyle = `${colour}80`;
    pen.beginPath();
    pen.moveTo(x, y);
    pen.arc(x, y, size / 2, -Math.PI / 2, (2 * level - 0.5) * Math.PI);
    pen.fill();
  }

  /** An empty bar keeps a stub, which shows only from near by. */
  bar(pen, { way, level }, size, colour, stub) {
    const length = clamp(level * way.length, stub, way.length);
    if (length * this.view.scale >= 1.5) this.strokeWay(pen, way, 1 - length / way.length);
  }

  /** A ring round the selected thing, and a line to each that it depends on. */
  drawSelection(pen, layer, thing, time) {
    const { frame } = this.episode.moment(time);
    const place = this.placer(layer, time);
    const radius = this.pixels(layer.size) * 0.8 + 5;
    const peers = Object.keys(layer.facts).filter((key) => layer.facts[key].kind === "peer");
    const at = place(thing);
    if (!at.way) return;
    pen.font = `600 12px ${FONT}`;
    for (const each of [...peers.map((key) => layer.value(key, thing, frame)), thing]) {
      const { x, y, way } = each < 0 ? {} : place(each);
      if (!way) continue;
      Object.assign(pen, { strokeStyle: INK, lineWidth: each === thing ? 2 : 1 });
      pen.setLineDash(each === thing ? [] : [4, 3]);
      line(pen, at.x, at.y, x, y);
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.stroke();
      pen.setLineDash([]);
      label(pen, layer.names[each], x, each === thing ? y + radius + 13 : y - radius - 5, INK);
    }
  }

  /** The things within reach of a point on the screen, the nearest first. */
  thingsAt(x, y, time) {
    const found = [];
    const { frame } = this.episode.moment(time);
    this.episode.layers.forEach((layer, index) => {
      const place = this.placer(layer, time);
      const size = this.pixels(layer.size);
      layer.layout(frame).drawn.forEach((things, state) => {
        for (const thing of things) {
          const at = place(thing);
          let distance = Math.hypot(at.x - x, at.y - y);
          if (layer.states[state].shape === "bar") distance = Math.min(distance, this.distanceToWay(at.way, x, y) + 2);
          if (distance < size / 2 + 7) found.push({ layer: index, thing, distance });
        }
      });
    });
    return found.sort((a, b) => a.distance - b.distance).map(({ layer, thing }) => ({ layer, thing }));
  }

  distanceToWay({ points }, x, y) {
    const onScreen = points.map((value, at) => (at % 2 ? this.screenY(value) : this.screenX(value)));
    let least = Infinity;
    for (let at = 4; at <= onScreen.length; at += 2)
      least = Math.min(least, distanceToPiece(x, y, ...onScreen.slice(at - 4, at)));
    return least;
  }
}
