// Draws the list of calls, with its filters and keys. The URL holds every choice, so any view can be linked to.

const FILTERS = ["verdict", "golden", "line", "agent", "voice", "pace", "judge", "text"];
const KEYS = [["j k", "next, previous call"], ["space", "play, pause"], ["← →", "2 s back, on"], ["+ −", "zoom"], ["/", "search"]];
const ROWS_AT_ONCE = 200;
const calls = report.calls;
const byId = new Map(calls.map((call) => [call.id, call]));
const list = h("div.list", { role: "navigation", "aria-label": "Calls", onscroll: drawRowsNearEnd });
const detail = h("article.detail");
const count = h("span.quiet", { role: "status" });
const fields = {};
let shown = [];
let chosen = null;

const isStacked = () => detail.offsetLeft === 0;
const valuesOf = (call, name) => (name === "judge" ? call.judges : [call[name]].filter(Boolean));
const filters = () => Object.fromEntries(FILTERS.map((name) => [name, fields[name].value]).filter(([, value]) => value));

function textOf(call) {
  const turns = call.turns.flatMap((turn) => [turn.text, ...turn.versions.map((each) => each.text)]);
  const reasons = [...call.failures.flatMap((each) => [each, ...each.others]), ...call.checks].map((check) => check.reason);
  return (call.searched ??= [call.id, call.title, call.line, call.blame?.culprit, ...turns, ...call.unmatched.map((each) => each.text), ...reasons].join("\n").toLowerCase());
}

function rowOf(call) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose(call);
    updateUrl();
    if (isStacked() || detail.getBoundingClientRect().top < 0) detail.scrollIntoView();
  };
  return (call.row ??= h("a.row", { href: linkTo({ call: call.id }), tabindex: -1, onclick }, mark(call.status === "flaky" ? "flaky" : call.verdict),
    h("b", call.title), h("span.where", call.status !== call.verdict && [tag(call.status), " "], call.where), h("span.why", call.why)));
}

function choose(call) {
  if (call && call === chosen) return;
  chosen?.row.removeAttribute("aria-current");
  chosen?.row.setAttribute("tabindex", -1);
  chosen = call;
  if (!call) {
    player?.close();
    player = null;
    return detail.replaceChildren(h("p.quiet", calls.length ? "No call fits these filters." : "No call was placed."));
  }
  rowOf(call).setAttribute("aria-current", "true");
  call.row.tabIndex = 0;
  detail.replaceChildren(h("div", callView(call)));
}

// Thousands of rows would take seconds to lay out, so they are added as the list is scrolled.
function drawRowsPast(index) {
  list.append(...shown.slice(list.childElementCount, Math.max(index, 0) + ROWS_AT_ONCE).map(rowOf));
}

function drawRowsNearEnd() {
  if (list.scrollTop + 3 * list.clientHeight > list.scrollHeight) drawRowsPast(list.childElementCount);
}

function reveal() {
  drawRowsPast(shown.indexOf(chosen));
  const top = chosen?.row.offsetTop ?? 0;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + (chosen?.row.offsetHeight ?? 0) - list.clientHeight));
}

function filter(wanted = chosen) {
  const { text = "", ...exact } = filters();
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  shown = calls.filter((call) => Object.entries(exact).every(([name, value]) => valuesOf(call, name).includes(value))
    && words.every((word) => textOf(call).includes(word)));
  list.replaceChildren();
  count.textContent = shown.length === calls.length ? pluralise(calls.length, "call") : `${formatNumber(shown.length)} of ${pluralise(calls.length, "call")}`;
  for (const name of FILTERS) fields[name].classList.toggle("set", !!fields[name].value);
  choose(shown.includes(wanted) ? wanted : shown[0]);
  reveal();
}

function updateUrl() {
  history.replaceState(null, "", linkTo({ ...filters(), ...(chosen && { call: chosen.id }) }));
}

function applyUrl() {
  if (!location.hash.includes("=")) return false;
  const asked = new URLSearchParams(location.hash.slice(1));
  for (const name of FILTERS) {
    const value = asked.get(name) ?? "";
    if (name !== "text" && ![...fields[name].options].some((option) => option.value === value)) fields[name].append(h("option", { value }, value));
    fields[name].value = value;
    if (value) fields[name].hidden = false;
  }
  filter(byId.get(asked.get("call")) ?? null);
  if (asked.has("call") && !byId.has(asked.get("call"))) {
    choose(null);
    detail.replaceChildren(h("p.notice", `The call ${asked.get("call")} is not in this report.`));
  }
  (asked.has("call") && isStacked() ? detail : document.getElementById("calls")).scrollIntoView();
  return true;
}

function filterBar() {
  const oninput = () => (filter(), updateUrl());
  for (const name of FILTERS.slice(0, -1)) {
    const found = new Set(calls.flatMap((call) => valuesOf(call, name)));
    const values = name === "verdict" ? VERDICTS.filter((each) => found.has(each)) : [...found].sort();
    const isIdle = values.length < (name === "judge" ? 1 : 2) && name !== "verdict";
    fields[name] = h("select", { name, "aria-label": name, oninput, hidden: isIdle && "" }, h("option", { value: "" }, `any ${name}`),
      values.map((value) => h("option", { value }, name === "verdict" ? verdictText(value) : value)));
  }
  fields.text = h("input", { type: "search", name: "text", placeholder: "Search words, reasons and ids", "aria-label": "Search", oninput });
  const clear = () => (FILTERS.forEach((name) => (fields[name].value = "")), oninput());
  return h("div.filters", FILTERS.map((name) => fields[name]), h("button", { onclick: clear }, "Clear"), count);
}

function step(by) {
  if (!shown.length) return;
  choose(shown[Math.min(Math.max(shown.indexOf(chosen) + by, 0), shown.length - 1)]);
  updateUrl();
  reveal();
  chosen.row.focus({ preventScroll: true });
  document.getElementById("calls").scrollIntoView();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, select")) return void (["Escape", "Enter"].includes(key) && target.matches("input") && step(0));
  const box = detail.getBoundingClientRect();
  const playerInView = player && box.top < innerHeight * 0.8 && box.bottom > 0 && !target.closest(".scroll");
  const action = {
    j: () => step(1), k: () => step(-1), "/": () => fields.text.focus(),
    ...(list.contains(target) && { ArrowDown: () => step(1), ArrowUp: () => step(-1) }),
    ...(playerInView && { ArrowLeft: () => player.seek(player.atMs - 2000), ArrowRight: () => player.seek(player.atMs + 2000),
      "+": () => player.zoomBy(2), "-": () => player.zoomBy(0.5) }),
    ...(playerInView && !target.matches("button") && { " ": () => player.toggle() }),
  }[key];
  if (!action) return;
  event.preventDefault();
  action();
}

function callsSection() {
  const keys = h("p.keys", KEYS.map(([names, what]) => h("span", names.split(" ").map((name) => h("kbd", name)), what)));
  return section("calls", "Calls", report.calls_about, filterBar(), h("div.browser", h("div.side", list, keys), detail), audio);
}

document.getElementById("unscripted").replaceWith(h("div.sections", overview(), callsSection()));
if (!applyUrl()) filter();
addEventListener("hashchange", applyUrl);
addEventListener("keydown", onKey);
addEventListener("click", ({ target }) => target.closest("a:not(.row)")?.getAttribute("href") === location.hash && applyUrl());
document.body.dataset.ready = "";
