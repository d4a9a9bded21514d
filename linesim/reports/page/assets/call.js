// Draws one call: its verdicts, its blame, and what was said against what was heard.

const LEAD_MS = 400;
let player = null;

function marked(text, places, kind) {
  return text.split(" ").map((word, n) => [n > 0 && " ", places?.includes(n) ? h(`mark.${kind}`, word) : word]);
}

function turnRow(turn, isTimed) {
  const hit = ({ word, packets, start_ms }) =>
    h("button.chip.hit", { onclick: () => player?.playFrom(start_ms - LEAD_MS) }, word, h("small", pluralise(packets, "packet")));
  const version = (name, { text, wrong }) =>
    h("p.heard", h("span.name", name), h("span", text ? marked(text, wrong, "wrong") : h("mark.wrong", "(nothing)")));
  return h(`li.${turn.speaker}`,
    isTimed && h("button.at", { onclick: () => player.playFrom(turn.start_ms), title: "Play from here" }, formatClock(turn.start_ms)),
    h("div", h("p.who", h("b", turn.speaker), h("span", turn.facts.join(" · "))),
      h("p.said", marked(turn.text, turn.missed, "missed")),
      turn.versions.map((each) => version(each.name, each)),
      turn.hits.length > 0 && h("p.heard", h("span.name", "loss fell on"), h("span.chips", turn.hits.map(hit)))));
}

function checkRow({ verdict, title, reason, why, decides }) {
  return h(`li.check.${decides ? verdict : "aside"}`, badge(verdict),
    h("div", h("b", title), ": ", reason, why && h("p.quiet", why), !decides && h("span.quiet", " (explains, and does not decide)")));
}

function callView(call) {
  const rows = call.turns.map((turn) => turnRow(turn, !!call.wave));
  const onTime = (ms) => rows.forEach((row, n) => row.classList.toggle("now", ms > 0 && call.turns[n].start_ms <= ms && ms < call.turns[n].end_ms));
  player?.close();
  player = call.wave && new Player(call, onTime);
  const [urgent, others] = [true, false].map((wanted) => call.checks.filter((check) => check.urgent === wanted));
  const part = (title, ...content) => h("section", h("h4", title), content);
  return [
    h("header", h("h3", badge(call.verdict), call.title), h("a.id", { href: linkTo({ call: call.id }), title: "The link to this call" }, call.id)),
    h("p.quiet", call.facts.join(" · ")),
    call.warnings.map((text) => h("p.notice", text)),
    player?.element,
    urgent.length > 0 && h("ul.checks.urgent", urgent.map(checkRow)),
    call.blame && h("div.blame", h("h4", "Blame: ", call.blame.culprit), pairs(call.blame.details)),
    rows.length > 0 && part("Conversation", h("ol.turns", rows)),
    others.length > 0 && part(urgent.length ? "Other verdicts" : "Verdicts", h("ul.checks", others.map(checkRow))),
    call.line_facts.length > 0 && part("Line", pairs(call.line_facts)),
    call.log.length > 0 && part("From the agent's log", pairs(call.log)),
  ];
}
