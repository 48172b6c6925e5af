// Everything that comes from the station is set as text, never as markup.

const POLL_MS = 250;
const SILENCE_MS = 2000;  // After this long without an answer, the page shows no verdict.
const TICK = "M4 13l5 5L20 6", CROSS = "M5 5l14 14M19 5L5 19", BANG = "M12 4v10M12 20v.01", PAUSE = "M8 5v14M16 5v14";
const STATES = {
  pass: ["PASS", "good", TICK],
  fail: ["FAIL", "bad", CROSS],
  failed_elsewhere: ["FAIL", "bad", CROSS],
  not_inspected: ["NOT INSPECTED", "fault", BANG],
  lost: ["CAMERA LOST", "fault", BANG],
  stopped: ["STOPPED", "fault", BANG],
  waiting: ["WAITING", "idle", PAUSE],
};

const byId = (id) => document.getElementById(id);
const clock = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const percent = (share) => `${Math.floor(100 * share)}%`;  // Rounded down, so that 100% is never a near miss.
const sure = (confidence) => (confidence === undefined ? "" : `${percent(confidence)} sure`);
const rounded = (ra) => Number(ra.toPrecision(3));
const listed = (items, between = " · ") => items.filter(Boolean).join(between);

let token = localStorage.getItem("token");
let pictures = new Map();
let heard = null;

// Writing only what changed spares the browser a redraw, and it may share the station's processor.
function write(parent, selector, text) {
  const element = parent.querySelector(selector);
  if (element.textContent !== (text ?? "")) element.textContent = text ?? "";
}

function set(element, name, value) {
  if (value === undefined) element.removeAttribute(name);
  else if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

function fill(list, template, items, draw) {
  while (list.children.length > items.length) list.lastElementChild.remove();
  while (list.children.length < items.length) list.append(byId(template).content.firstElementChild.cloneNode(true));
  items.forEach((item, index) => draw(list.children[index], item));
}

function ago(seconds) {
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

function why({ state, fault, result, last }) {
  if (state === "lost") return fault;
  if (state === "stopped") return "The station is not inspecting.";
  if (state === "failed_elsewhere") return "The part failed on another camera.";
  if (state !== "waiting") {
    return result.reason ?? result.failed?.join(" ") ?? (result.recipe && `Recipe: ${result.recipe}`);
  }
  if (!last) return "There has been no verdict yet.";
  const ending = last.passed ? "passed" : "failed";
  return `${last.part ? `Part ${last.part}` : "The last one"} ${ending} ${ago(last.age_s)}.`;
}

// Each is its class, its box in the frame's pixels, its words, and perhaps an outline to draw in place of the box.
function marksOf(result, region) {
  const tiles = result.tiles ?? [], roughest = result.roughness?.roughest;
  const names = tiles.map((tile) => (tile.status === "ok" ? tile.top_k?.[0].label : tile.status.replace("_", " ")));
  const usual = (name) => names.filter((each) => each === name).length > names.length / 2;
  const odd = tiles.map((tile, index) => tile.status !== "ok" || !usual(names[index]));
  return [
    ...tiles.map((tile, index) => !odd[index] && ["tile", tile.box]),
    region && ["region", region],
    ...tiles.map((tile, index) => odd[index] && ["tile odd", tile.box, names[index]]),
    roughest && ["roughest", roughest.box, `roughest: ${roughest.grade}`],
    ...defectMarks(result),
  ].filter(Boolean);
}

function drawMarks(svg, size, marks) {
  const described = JSON.stringify([size, marks]);
  if (svg.described === described) return;
  svg.described = described;
  svg.replaceChildren();
  if (!size) return;
  set(svg, "viewBox", `0 0 ${size[0]} ${size[1]}`);
  const letter = Math.max(size[0], (size[1] * 4) / 3) / 34;
  const add = (name, attributes) => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  };
  for (const [kind, [x, y, width, height], words, outline] of marks) {
    const [shape, place] = outline ? ["polygon", { points: outline.join(" ") }] : ["rect", { x, y, width, height }];
    add(shape, { class: `${kind} edge`, ...place });
    add(shape, { class: kind, ...place });
    if (!words) continue;
    const across = x > size[0] / 2 ? { x: x + width - letter / 2, "text-anchor": "end" } : { x: x + letter / 2 };
    const beside = y > 1.5 * letter ? y - letter / 2 : Math.min(y + height + 1.2 * letter, size[1] - letter / 2);
    const down = { roughest: y + height - letter / 2, defect: beside }[kind] ?? y + 1.3 * letter;
    add("text", { ...across, y: down, "font-size": letter }).textContent = words;
  }
  svg.append(...svg.querySelectorAll("text"));  // Above every line.
}

function drawSurface(article, result, patches) {
  const topK = result.top_k?.slice(0, 5) ?? [];
  article.querySelector(".surface").hidden = article.querySelector(".nearest").hidden = !topK.length;
  write(article, ".surface .confidence", result.status === "unknown" ? "unknown" : sure(result.confidence));
  fill(article.querySelector(".top-k"), "candidate", topK, (item, { label, score }) => {
    write(item, ".label", label);
    write(item, ".score", score.toFixed(2));
    item.firstElementChild.style.width = percent(score);
  });
  fill(article.querySelector(".nearest ol"), "patch", patches, (item, patch) => {
    set(item.children[0], "src", pictures.get(patch.window));
    set(item.children[1], "src", pictures.get(patch.patch));
    set(item, "title", patch.source);
    write(item, ".label", patch.label);
    write(item, ".score", patch.similarity.toFixed(2));
  });
}

function drawRoughness(section, roughness) {
  const { grade, confidence, ra_um: ra, ra_interval_um: interval, roughest, reason } = roughness ?? {};
  const described = (value) => (value === undefined ? "" : `Ra ${rounded(value)} µm`);
  section.hidden = !roughness;
  write(section, ".confidence", sure(confidence));
  write(section, ".grade", grade ?? "No grade");
  write(section, ".ra", described(ra));
  write(section, ".interval", interval && `${interval.map(rounded).join(" to ")} µm`);
  const worst = roughest && listed([`Roughest: ${roughest.grade}`, described(roughest.ra_um)], ", ");
  write(section, ".roughest", reason ?? worst);
}

function drawCamera(article, camera, region) {
  const [word, tone, icon] = STATES[camera.state];
  const result = camera.result ?? {};
  const broken = camera.state === "lost" || camera.state === "stopped";
  const old = broken || (camera.state === "waiting" && !camera.fps);
  const flawed = camera.defects.length && "flawed";
  set(article, "data-tone", tone);
  set(article, "class", listed([old && "old", broken && "broken", word.length > 7 && "wordy", flawed], " "));
  set(article.querySelector(".verdict path"), "d", icon);
  write(article, ".word", word);
  write(article, ".why", why(camera));
  write(article, ".name", camera.name);
  write(article, ".part", result.part && `Part ${result.part}`);
  const rate = camera.fps !== null && `${camera.fps.toFixed(1)} frames/s`;
  write(article, ".rate", listed([rate, !old && result.latency_ms && `${Math.ceil(result.latency_ms)} ms`]));

  set(article.querySelector(".stage img"), "src", pictures.get(camera.picture));
  const taken = result.time && `from ${clock.format(new Date(result.time))}`;
  write(article, ".note", !camera.picture ? "No picture" : old ? listed(["Old picture", taken], ", ") : "");
  drawMarks(article.querySelector(".marks"), camera.size, marksOf(result, region));
  drawHeat(article, camera, result.anomaly);
  drawSurface(article, result, camera.patches);
  drawDefects(article.querySelector(".defects"), result, camera.defects);
  drawRoughness(article.querySelector(".roughness"), result.roughness);
}

function drawReject(item, reject, several) {
  const time = reject.time && clock.format(new Date(reject.time));
  const run = reject.count > 1 && `${reject.count} in a row`;
  set(item.firstElementChild, "src", pictures.get(reject.picture));
  write(item, ".what", reject.part ?? time);
  write(item, ".when", listed([reject.part && time, several && reject.camera, run]));
  write(item, ".why", reject.why);
  set(item, "title", reject.why);
  item.querySelector("button").hidden = !reject.frame;
  item.reject = reject;
}

function draw(state) {
  const shown = [...state.cameras, ...state.rejects].map((each) => each.picture);
  const patches = state.cameras.flatMap((camera) => camera.patches.flatMap((pair) => [pair.window, pair.patch]));
  const cards = state.cameras.flatMap((camera) => camera.defects.flatMap((card) => [card.picture, ...card.matches]));
  const ids = [...shown, ...patches, ...cards, ...state.cameras.map((camera) => camera.heat)].filter(Boolean);
  pictures = new Map(ids.map((id) => [id, state.pictures[id] ?? pictures.get(id)]));
  if (state.cameras.some((camera) => camera.result?.anomaly !== undefined)) byId("heat-switch").hidden = false;

  const count = state.cameras.length;
  set(byId("cameras"), "class", ["one", "one", "two"][count] ?? "many");
  byId("cameras").style.setProperty("--columns", count <= 2 ? count || 1 : Math.min(4, Math.ceil(count / 2)));
  fill(byId("cameras"), "camera", state.cameras, (article, camera) => drawCamera(article, camera, state.region));
  fill(byId("rejects"), "reject", state.rejects, (item, reject) => drawReject(item, reject, count > 1));
  const faults = Object.entries(state.outputs).filter(([, fault]) => fault);
  fill(byId("outputs"), "output", faults, (item, [name, fault]) => {
    write(item, "b", `${name} is down`);
    set(item, "title", fault);
  });
  const { pass = 0, fail = 0 } = state.totals;
  write(document, "#totals", pass + fail ? `${pass.toLocaleString()} passed · ${fail.toLocaleString()} failed` : "");
  write(document, "#bundle", listed([`bundle ${state.bundle}`, state.waiting && `${state.waiting} is waiting`]));
  write(document, "#bundle-fault", state.bundle_fault);
  drawLesson(state);
  write(document, "#clock", clock.format(new Date()));
}

function blank(link, word = "", reason = "") {
  set(document.body, "data-link", link);
  byId("cameras").replaceChildren();
  if (link === "locked") byId("teach").close();
  write(document, "#down-word", word);
  write(document, "#down-why", reason);
}

function disconnected() {
  const since = heard ? `last answered at ${clock.format(heard)}` : "does not answer";
  blank("down", "NO CONNECTION", `The station ${since}. Trying again.`);
}

// A header cannot hold just any letter, and a mistyped token must come back as refused.
const credentials = () => (token ? { Authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` } : {});

async function poll() {
  const response = await fetch(`state?have=${[...pictures.keys()]}`, {
    headers: credentials(),
    signal: AbortSignal.timeout(SILENCE_MS),
  });
  const state = await response.json();
  if (response.status === 401) {
    write(document, "#refused", token ? "That token was refused." : "");
    return blank("locked");
  }
  if (!response.ok) throw new Error(state.error);
  if (document.hidden) return;
  draw(state);
  set(document.body, "data-link", "up");
  heard = new Date();
}

function useToken(text) {
  token = text.trim();
  localStorage.setItem("token", token);
}

// For a screen with no keyboard. A browser sends nothing after the # to any server.
function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1).replace(/[+&]/g, encodeURIComponent)).get("token");
  if (given === null) return;
  history.replaceState(null, "", location.pathname);
  useToken(given);
}

byId("locked").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  byId("token").value = "";
});
addEventListener("hashchange", takeTokenFromAddress);
// A hidden page asks for nothing, so it must not come back with the verdict that it had.
document.addEventListener("visibilitychange", () => document.hidden && blank("down", "CONNECTING"));

async function keepPolling() {
  if (!document.hidden) await poll().catch(disconnected);
  setTimeout(keepPolling, POLL_MS);
}

takeTokenFromAddress();
keepPolling();
