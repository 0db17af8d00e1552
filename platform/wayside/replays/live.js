// Keeps asking the server for the present frame, and shows it.

const PAUSE = 500;
let stage;
let known = "";

async function poll() {
  const address = new URL(data.url, location.href);
  for (const [name, value] of new URLSearchParams(location.search)) address.searchParams.append(name, value);
  address.searchParams.set("known", known);
  const response = await fetch(address, { cache: "no-store" });
  const snapshot = await response.json();
  if (!response.ok) return String(snapshot.detail);
  if (snapshot.chart) stage = new Stage([{ episode: new Episode(snapshot.chart, snapshot) }]);
  else stage.sides[0].episode.load(snapshot);
  known = snapshot.key;
  stage.seek(snapshot.times[0]);
  return "Live";
}

for (const id of ["play", "speed", "timeline"]) byId(id).hidden = true;
for (;;) {
  byId("notice").textContent = await poll().catch(() => "The server does not answer.");
  await new Promise((resume) => setTimeout(resume, PAUSE));
}
