// Unpacks the recordings, and plays them.

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8, 16];

async function unpack(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** For each colour, how many things are in such trouble in each frame. */
function troubleCounts({ layers, times }) {
  const steps = new Map();
  for (const layer of layers.toReversed()) {
    for (const { colour, trouble } of layer.states)
      if (trouble) steps.set(colour, steps.get(colour) ?? new Int32Array(times.length + 1));
    for (let thing = 0; thing < layer.count; thing++) {
      layer.spells(thing, times.length, ({ colour, trouble }, first, end) => {
        if (!trouble) return;
        steps.get(colour)[first]++;
        steps.get(colour)[end]--;
      });
    }
  }
  return [...steps].map(([colour, changes]) => ({ colour, counts: runningSum(changes) }));
}

/** Behind the slider, a strip for each side: the things in trouble, stacked, all on one scale. */
function drawTimeline(stage, troubles, size) {
  const pen = freshPen(byId("timeline").firstChild, size);
  const [start, end] = stage.period;
  const height = size.height / troubles.length;
  const totals = troubles.flatMap((kinds, side) =>
    stage.sides[side].episode.times.map((_, frame) => kinds.reduce((sum, { counts }) => sum + counts[frame], 0)),
  );
  const most = totals.reduce((a, b) => Math.max(a, b), 1);
  byId("timeline").title = `The number in trouble at each time, up to ${most}`;
  troubles.forEach((kinds, side) => {
    for (let x = 0; x < size.width; x++) {
      const { frame } = stage.sides[side].episode.moment(start + ((end - start) * x) / size.width);
      let y = height * (side + 1);
      for (const { colour, counts } of kinds) {
        const part = (counts[frame] / most) * (height - 2);
        pen.fillStyle = `${colour}b0`;
        pen.fillRect(x, (y -= part), 1, part);
      }
    }
  });
}

function addControls(stage) {
  const [start, end] = stage.period;
  const scrub = byId("scrub");
  const speed = byId("speed");
  const times = [...new Set(stage.sides.flatMap((side) => side.episode.times))].sort((a, b) => a - b);
  // At the usual speed an episode takes about a minute, within limits on the frames shown in a second.
  const pace = ((end - start) / Math.max(times.length - 1, 1)) * clamp(times.length / 60, 2, 12);
  let isPlaying = false;
  let last;

  const play = (wanted) => {
    if (wanted && stage.time >= end) stage.seek(start);
    [isPlaying, last] = [wanted, undefined];
    byId("play").textContent = wanted ? "Pause" : "Play";
    stage.redraw("words");
  };
  stage.onFrame = (now) => {
    if (isPlaying) {
      stage.time = Math.min(stage.time + (Math.min(now - (last ?? now), 250) / 1000) * pace * speed.value, end);
      last = now;
      if (stage.time < end) stage.redraw();
      else play(false);
    }
    scrub.value = stage.time;
  };

  Object.assign(scrub, {
    min: start,
    max: end,
    oninput: () => stage.seek(times[lastUpTo(times, Number(scrub.value))]),
  });
  speed.append(...SPEEDS.map((value) => element("option", { value, selected: value === 1 }, `${value}\u00d7`)));
  byId("play").onclick = () => play(!isPlaying);
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("#find, select") || event.altKey || event.ctrlKey || event.metaKey) return;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step)
      stage.seek(times[clamp(lastUpTo(times, stage.time) + step * (event.shiftKey ? 10 : 1), 0, times.length - 1)]);
    else if (event.key === " " && !event.target.matches("button, summary")) play(!isPlaying);
    else return;
    event.preventDefault();
  });
  const troubles = stage.sides.map((side) => troubleCounts(side.episode));
  watchSize(byId("timeline"), (size) => drawTimeline(stage, troubles, size));
}

const takes = (await unpack(data)).map(({ policy, metrics, chart, ...recording }) => ({
  policy,
  metrics,
  episode: new Episode(chart, recording),
}));
addControls(new Stage(takes));
