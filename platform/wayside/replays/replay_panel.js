// The words around a map: its heading, its legend, the selected thing, and the things in trouble.

const LISTED = 5;

const swatch = ({ colour, shape = "bar" }) =>
  element("span", { className: `swatch ${shape}`, style: `color: ${colour}` });
const tableRow = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, ...[cell].flat())));

function heading(policy, metrics) {
  const text = (value) => value?.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 100 ? 4 : 0 }) ?? "-";
  const rows = Object.entries(metrics).map(([name, value]) => tableRow(name, text(value)));
  const score = element("summary", {}, "Score ", element("b", {}, metrics.score?.toFixed(4) ?? "-"));
  const details = element("details", {}, score, element("table", {}, ...rows));
  return element("div", { className: "heading" }, element("h2", { title: policy }, policy), details);
}

/** The states by name, with the number of things in each, and then the kinds of way. */
class Legend {
  constructor(episode) {
    this.episode = episode;
    this.numbers = new Map();
    this.element = element("div", { className: "legend" });
    for (const layer of episode.layers.toReversed()) {
      for (const state of layer.states) {
        const { name } = state;
        if (this.numbers.has(name)) continue;
        // With room for the largest count, the legend keeps its height, and the map its size.
        this.numbers.set(name, element("b", { style: `min-width: ${String(layer.count).length}ch` }));
        this.element.append(element("span", {}, swatch(state), name, this.numbers.get(name)));
      }
    }
    for (const stroke of episode.strokes)
      if (stroke.name) this.element.append(element("span", {}, swatch(stroke), stroke.name));
  }

  show(frame) {
    const counts = new Map();
    for (const layer of this.episode.layers) {
      layer.states.forEach(({ name }, state) =>
        counts.set(name, (counts.get(name) ?? 0) + layer.layout(frame).counts[state]),
      );
    }
    for (const [name, count] of counts) this.numbers.get(name).textContent = count;
  }
}

class Panel {
  /** `choose` is called with a selection when the reader follows a link. */
  constructor(episode, policy, choose) {
    Object.assign(this, { episode, policy, choose, element: element("section") });
  }

  show(frame, selection) {
    const title = this.policy ? [element("h3", {}, this.policy)] : [];
    const hint = element("p", { className: "muted" }, "Click anything on the map to see what it does, and why.");
    this.element.replaceChildren(
      ...title,
      ...(selection ? this.card(selection, frame) : [hint]),
      ...this.troubles(frame),
    );
  }

  link(layer, thing) {
    const onclick = () => this.choose({ layer, thing });
    return element("button", { className: "link", onclick }, this.episode.layers[layer].names[thing]);
  }

  /** How long a thing has been in its state. A live view cannot know. */
  duration(layer, thing, frame) {
    const { times } = this.episode;
    return times.length > 1 ? times[frame] - times[Math.max(layer.since(thing, frame) - 1, 0)] : 0;
  }

  fact(selection, key, frame) {
    const layer = this.episode.layers[selection.layer];
    const value = layer.value(key, selection.thing, frame);
    const { kind, unit, decimals, words } = layer.facts[key];
    if (value < 0) return undefined;
    if (kind === "peer") return this.link(selection.layer, value);
    if (kind === "word") return words[value];
    if (kind === "time") return this.episode.timeText(value);
    if (kind === "span") return this.episode.spanText(value);
    return `${value.toLocaleString("en", { maximumFractionDigits: decimals })} ${unit}`.trim();
  }

  card(selection, frame) {
    const layer = this.episode.layers[selection.layer];
    const { thing } = selection;
    const state = layer.state(thing, frame);
    const duration = this.duration(layer, thing, frame);
    const lasting = state.trouble && duration ? ` for ${this.episode.spanText(duration)}` : "";
    const why = state.why
      .split(/\{(\w+)\}/)
      .map((part, at) => (at % 2 ? (this.fact(selection, part, frame) ?? "?") : part));
    const facts = Object.entries(layer.facts).map(([key, fact]) => [fact.label, this.fact(selection, key, frame)]);
    return [
      element("h2", {}, layer.names[thing]),
      element("p", { className: "state" }, swatch(state), element("b", {}, state.name), lasting),
      element("p", { className: "why" }, ...why),
      element(
        "table",
        { className: "facts" },
        ...facts.filter(([name, value]) => name && value).map((row) => tableRow(...row)),
      ),
    ];
  }

  /** A list for each kind of trouble, of those that have been in it the longest. */
  troubles(frame) {
    const kinds = new Map();
    this.episode.layers.forEach((layer, index) =>
      layer.layout(frame).drawn.forEach((things, state) => {
        const { name, trouble } = layer.states[state];
        if (!trouble || !things.length) return;
        if (!kinds.has(name)) kinds.set(name, { look: layer.states[state], found: [] });
        for (const thing of things)
          kinds.get(name).found.push({ index, thing, duration: this.duration(layer, thing, frame) });
      }),
    );
    return [...kinds].flatMap(([name, { look, found }]) => {
      const rows = found
        .sort((a, b) => b.duration - a.duration)
        .slice(0, LISTED)
        .map(({ index, thing, duration }) =>
          tableRow(this.link(index, thing), duration ? this.episode.spanText(duration) : ""),
        );
      return [
        element("h3", {}, swatch(look), `${name}: ${found.length}`),
        element("table", { className: "troubles" }, ...rows),
      ];
    });
  }
}
