// Draws one call: its verdicts, its blame, and what was said against what was heard.

const LEAD_MS = 400;
let player = null;

function marked(text, places, kind) {
  return text.split(" ").map((word, n) => [n > 0 && " ", places?.includes(n) ? h(`mark.${kind}`, word) : word]);
}

const sourceTag = (source) => source && h("small.source", `from ${source}`);
const timeButton = (ms) => h("button.at", { onclick: () => player.playFrom(ms), title: "Play from here" }, formatClock(ms));

function versionRow({ name, source, text, wrong }) {
  return h("p.heard", h("span.name", name), h("span", text ? marked(text, wrong, "wrong") : h("mark.wrong", "nothing"), sourceTag(source)));
}

function unmatchedRow({ at_ms, text, source, note }, isTimed) {
  return h("li.unmatched", isTimed && (at_ms === null ? h("span.at.untimed", "no time") : timeButton(at_ms)),
    h("div", h("p.who", h("b", "not said"), h("span", note)), versionRow({ name: "agent heard", source, text })));
}

function turnRow(turn, isTimed) {
  const hit = ({ word, packets, start_ms }) =>
    h("button.chip.hit", { onclick: () => player?.playFrom(start_ms - LEAD_MS) }, word, h("small", pluralise(packets, "packet")));
  return h(`li.${turn.speaker}`,
    isTimed && timeButton(turn.start_ms),
    h("div", h("p.who", h("b", turn.speaker), h("span", turn.facts.join(" · ")), sourceTag(turn.source)),
      h("p.said", marked(turn.text, turn.missed, "missed")),
      turn.versions.map(versionRow),
      turn.hits.length > 0 && h("p.heard", h("span.name", "loss fell on"), h("span.chips", turn.hits.map(hit)))));
}

function checkRow({ verdict, title, reason, at_ms, why, decides, others, others_note }) {
  return h(`li.check.${decides ? verdict : "aside"}`, badge(verdict),
    h("div", h("b", title), ": ", reason, player && at_ms != null && [" ", timeButton(at_ms)], why && h("p.quiet", why), !decides && h("span.quiet", " (explains, and does not decide)"),
      others_note && h("details", h("summary.quiet", others_note), others.map((each) => h("p", h("b", each.title), ": ", each.reason)))));
}

function callView(call) {
  const rows = call.turns.map((turn) => turnRow(turn, !!call.wave));
  const onTime = (ms) => rows.forEach((row, n) => row.classList.toggle("now", ms > 0 && call.turns[n].start_ms <= ms && ms < call.turns[n].end_ms));
  player?.close();
  player = call.wave && new Player(call, onTime);
  const entries = [...rows, null].flatMap((row, n) =>
    [...call.unmatched.filter((each) => each.turns_before === n).map((each) => unmatchedRow(each, !!call.wave)), row]);
  const part = (title, ...content) => h("section", h("h4", title), content);
  return [
    h("header", h("h3", statusBadge(call), call.title), h("a.id", { href: linkTo({ call: call.id }), title: "The link to this call" }, call.id)),
    h("p.quiet", call.facts.join(" · ")),
    call.warnings.map((text) => h("p.notice", text)),
    player?.element,
    call.failures.length > 0 && h("ul.checks.urgent", call.failures.map(checkRow)),
    call.blame && h("div.blame", h("h4", "Blame: ", call.blame.culprit), pairs(call.blame.details)),
    rows.length > 0 && part("Conversation", h("ol.turns", entries)),
    call.checks.length > 0 && part(call.failures.length ? "Other verdicts" : "Verdicts", h("ul.checks", call.checks.map(checkRow))),
    call.line_facts.length > 0 && part("Line", pairs(call.line_facts)),
    call.log.length > 0 && part("From the agent's log", pairs(call.log)),
  ];
}
