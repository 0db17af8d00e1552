// One or two episodes in step. They share the time, the view of the map and the selection.

const byId = (id) => document.getElementById(id);
const MOST_ZOOM = 400,
  WORDS_EVERY = 150; // the milliseconds between updates of the panels while playing

function watchSize(target, changed) {
  new ResizeObserver(([{ contentRect }]) => changed({ width: contentRect.width, height: contentRect.height })).observe(
    target,
  );
}

class Stage {
  /** Each take has an `episode`, and in a replay a `policy` and its `metrics`. */
  constructor(takes) {
    Object.assign(this, {
      view: { x: 0, y: 0, scale: 1 },
      isFitted: true,
      selection: null,
      due: new Set(),
      wordsAt: -Infinity,
    });
    this.time = takes[0].episode.times[0];
    this.sides = takes.map((take) => this.addSide(take, takes.length > 1));
    byId("sides").replaceChildren(...this.sides.map((side) => side.element));
    byId("panel").replaceChildren(...this.sides.map((side) => side.panel.element));
    // A link that is replaced between the press and the release would get no click.
    byId("panel").onpointerdown = () => (this.isPressed = true);
    document.onpointerup = () => setTimeout(() => (this.isPressed = false));
    byId("fit").onclick = () => this.fit();
    byId("zoom-in").onclick = () => this.zoom(1.6);
    byId("zoom-out").onclick = () => this.zoom(1 / 1.6);
    byId("find").onchange = ({ target }) => this.find(target.value);
    document.body.onkeydown = ({ key }) => {
      if (key === "Escape") this.select(null);
    };
    this.setUpDiagrams();
  }

  addSide({ episode, policy, metrics }, isOneOfTwo) {
    const map = new MapView(episode, this.view);
    const legend = new Legend(episode);
    const panel = new Panel(episode, isOneOfTwo && policy, (selection) => this.select(selection, true));
    const parts = [...(metrics ? [heading(policy, metrics)] : []), map.element, legend.element];
    watchSize(map.element, (size) => {
      map.size = size;
      if (this.isFitted) this.fit();
      else this.redraw("back");
    });
    this.listenTo(map);
    return { episode, map, legend, panel, element: element("section", { className: "side" }, ...parts) };
  }

  setUpDiagrams() {
    const { episode } = this.sides[0];
    const toggle = byId("toggle-diagram");
    this.diagrams =
      episode.corridor && episode.times.length > 1 ? this.sides.map((side) => new Diagram(side.episode)) : [];
    toggle.hidden = !this.diagrams.length;
    toggle.onclick = () => {
      toggle.ariaPressed = toggle.ariaPressed !== "true";
      for (const diagram of this.diagrams) diagram.element.hidden = toggle.ariaPressed !== "true";
    };
    this.diagrams.forEach((diagram, index) => {
      this.sides[index].element.append(diagram.element);
      watchSize(diagram.plot, (size) => {
        diagram.size = size;
        this.redraw("diagram");
      });
      diagram.plot.onclick = ({ offsetX, offsetY }) => {
        const thing = diagram.thingAt(offsetX, offsetY);
        this.seek(diagram.timeAt(offsetX));
        if (thing !== undefined) this.select({ layer: episode.layers.length - 1, thing }, true, false);
      };
    });
    if (this.diagrams.length) this.follow(this.diagrams[0].mostTroubled());
  }

  follow(thing) {
    const times = this.diagrams.flatMap((diagram) => diagram.period(thing));
    const from = Math.min(...times);
    const until = Math.max(...times);
    const margin = (until - from) * 0.08;
    for (const diagram of this.diagrams) diagram.follow(thing, Math.max(from - margin, 0), until + margin);
    this.redraw("diagram");
  }

  /** Dragging pans, the wheel zooms, and a click selects. A second click takes the next thing in the same place. */
  listenTo(map) {
    const target = map.element;
    let dragged = 0;
    target.onpointerdown = ({ pointerId }) => {
      dragged = 0;
      target.setPointerCapture(pointerId);
    };
    target.onpointermove = ({ pointerId, movementX, movementY }) => {
      if (!target.hasPointerCapture(pointerId)) return;
      dragged += Math.hypot(movementX, movementY);
      this.look(this.view.x - movementX / this.view.scale, this.view.y - movementY / this.view.scale);
    };
    target.onclick = ({ offsetX, offsetY }) => {
      if (dragged > 4) return;
      const near = map.thingsAt(offsetX, offsetY, this.time);
      const { layer, thing } = this.selection ?? {};
      const isAgain = Math.hypot(offsetX - this.clicked?.x, offsetY - this.clicked?.y) < 2;
      const last = isAgain ? near.findIndex((each) => each.layer === layer && each.thing === thing) : -1;
      this.clicked = { x: offsetX, y: offsetY };
      this.select(near[(last + 1) % near.length] ?? null);
    };
    const turned = (event) => {
      event.preventDefault();
      const { offsetX, offsetY, deltaY } = event;
      this.zoom(Math.exp(-clamp(deltaY, -150, 150) / 400), offsetX - map.size.width / 2, offsetY - map.size.height / 2);
    };
    target.addEventListener("wheel", turned, { passive: false });
  }

  wholeScale() {
    const { box } = this.sides[0].episode;
    const { width, height } = this.sides[0].map.size;
    const least = Math.max(box.right - box.left, box.bottom - box.top) / 100 || 1;
    return Math.min(
      Math.max(width - 100, 1) / (box.right - box.left || least),
      Math.max(height - 70, 1) / (box.bottom - box.top || least),
    );
  }

  fit() {
    const { box } = this.sides[0].episode;
    this.look((box.left + box.right) / 2, (box.top + box.bottom) / 2, this.wholeScale());
    this.isFitted = true;
  }

  /** The point so many pixels from the middle stays where it is. */
  zoom(factor, x = 0, y = 0) {
    const { view } = this;
    const scale = clamp(view.scale * factor, this.wholeScale() / 2, this.wholeScale() * MOST_ZOOM);
    const shift = 1 / view.scale - 1 / scale;
    this.look(view.x + x * shift, view.y + y * shift, scale);
  }

  look(x, y, scale = this.view.scale) {
    Object.assign(this.view, { x, y, scale });
    this.isFitted = false;
    this.redraw("back");
  }

  find(text) {
    const wanted = text.trim().toLowerCase();
    const { layers } = this.sides[0].episode;
    byId("notice").textContent = "";
    if (!wanted) return;
    for (const matches of [
      (name) => name === wanted,
      (name) => name.endsWith(` ${wanted}`),
      (name) => name.includes(wanted),
    ]) {
      for (let layer = layers.length - 1; layer >= 0; layer--) {
        const thing = layers[layer].names.findIndex((name) => matches(name.toLowerCase()));
        if (thing >= 0) return this.select({ layer, thing }, true);
      }
    }
    byId("notice").textContent = `Nothing is called "${text}".`;
  }

  /** With `reveal`, a map that is zoomed in moves to the thing. */
  select(selection, reveal = false, follow = true) {
    this.selection = selection;
    this.isPressed = false;
    const { episode } = this.sides[0];
    if (follow && this.diagrams.length && selection?.layer === episode.layers.length - 1) this.follow(selection.thing);
    if (reveal && !this.isFitted) {
      const { way, x, y } = episode.layers[selection.layer].layout(episode.moment(this.time).frame);
      const { thing } = selection;
      if (way[thing] >= 0) this.look(x[thing], y[thing]);
    }
    this.redraw("back", "words");
  }

  get period() {
    return [this.sides[0].episode.times[0], Math.max(...this.sides.map((side) => side.episode.times.at(-1)))];
  }

  seek(time) {
    this.time = clamp(time, ...this.period);
    this.redraw("words");
  }

  /** The things on the map are always drawn anew. The parts named here are too. */
  redraw(...parts) {
    for (const part of parts) this.due.add(part);
    this.request ??= requestAnimationFrame((now) => this.draw(now));
  }

  draw(now) {
    this.request = null;
    this.onFrame?.(now);
    const { due, time, selection } = this;
    const words = !this.isPressed && (due.has("words") || now > this.wordsAt + WORDS_EVERY);
    for (const { episode, map, legend, panel } of this.sides) {
      if (due.has("back")) map.drawBack(selection);
      map.drawFront(time, selection);
      if (!words) continue;
      legend.show(episode.moment(time).frame);
      panel.show(episode.moment(time).frame, selection);
    }
    for (const diagram of this.diagrams) {
      if (due.has("diagram")) diagram.draw();
      diagram.showTime(time);
    }
    if (words) this.wordsAt = now;
    byId("clock").textContent = this.sides[0].episode.timeText(time);
    due.clear();
  }
}
