// Draws the sections about the run as a whole. A section with nothing to show is left out.

function section(id, title, about, ...content) {
  document.querySelector("nav").append(h("a", { href: `#${id}` }, title));
  return h("section.card", { id }, h("header", h("h2", title), about && h("p", about)), content);
}

function tiles() {
  const tile = ({ name, value, about, counts }) => h("div.tile", h("h2", name), h("b", value), counts && verdictBar(counts), h("p", about));
  return h("div.tiles", report.tiles.map(tile));
}

function failures() {
  if (!report.failures.length) return null;
  const row = ({ verdict, judge, calls, reason, call, name, excuse }) =>
    h("li", h("a", { href: linkTo({ verdict, judge, call }) }, mark(verdict), h("b", judge),
      h("span.quiet", `${pluralise(calls, "call")} ${verdictText(verdict)}`, excuse && [" ", tag(excuse)]), h("span.why", h("span.quiet", `${name}: `), reason)));
  const culprit = ({ culprit, calls, call }) => h("a.chip", { href: linkTo({ call }) }, `${culprit}: ${pluralise(calls, "call")}`);
  return section("failures", "Failures", "By judge, with one example of each.", folded(h("ul.failures", report.failures.map(row)), undefined, 6),
    report.culprits.length > 0 && h("p.chips", h("b", "Blame"), report.culprits.map(culprit)));
}

function gate() {
  if (!report.gate.length) return null;
  const row = ({ status, golden, name, text }) => h("li", tag(status), h("span", h("a", { href: linkTo({ golden }) }, name), ` ${text}`));
  return section("gate", "Flaky and quarantined", null, folded(h("ul.gate", report.gate.map(row))));
}

function matrix() {
  if (!report.matrix) return null;
  const { columns, rows, about } = report.matrix;
  const cell = (result) => h("td", result && h(`a.cell.${result.status}`, { href: linkTo(result.filter) },
    h("span.state", statusBadge(result), result.intermittent && tag("intermittent"), result.flaky && tag("flaky")),
    result.text && h("span.rate", result.text), result.interval ? intervalBar(result.verdict, result.interval) : result.text && verdictBar(result.counts),
    columns.length === 1 && result.why && h("span.why", result.why)));
  const body = h("tbody", rows.map(({ name, cells }) => h("tr", h("th", { scope: "row" }, name), cells.map(cell))));
  const head = h("thead", h("tr", h("th", "golden"), columns.map((name) => h("th", { scope: "col" }, name))));
  return section("matrix", "Matrix", about, folded(h("div.scroll", h(`table.matrix${columns.length === 1 ? ".single" : ""}`, head, body)), body, 25));
}

function callers() {
  if (!report.callers) return null;
  const { title, about, findings, caveats, tables } = report.callers;
  const row = (each) => [
    [h("a", { href: linkTo(each.filter) }, each.name), h("span.quiet.description", each.description)],
    h("div.rated", h(each.is_worse ? "span.tone.broken" : "span", each.text), intervalBar(each.is_worse ? "broken" : "skipped", each)),
    each.not_judged ? h("a.tone.not_judged", { href: linkTo({ ...each.filter, verdict: "not_judged" }) }, formatNumber(each.not_judged)) : "0"];
  return section("callers", title, about, h("div.groups",
    findings.length > 0 && h("ul.notes", findings.map((text) => h("li.finding", mark("broken"), h("span", text)))),
    tables.map(({ name, rows }) => table([name, "held", ">not judged"], rows.map(row))),
    caveats.map((text) => h("p.quiet", text))));
}

function margins() {
  if (!report.margins) return null;
  const search = (each, _, row) => h("figure", marginChart(each, row), h("figcaption", mark(each.verdict), h("span", each.detail)));
  const margin = ({ name, verdict, headline, searches }) =>
    h("article.margin", h("h3", badge(verdict), h("span", name, h("span.plain", ` ${headline}`))), h("div.halves", searches.map(search)));
  return section("margins", "Margins", report.margins.about, report.margins.goldens.map(margin),
    legend(["held", "surely holds"], ["unsure", "not sure"], ["broken", "mostly breaks"], ["held.dot", "a call that held"], ["cross", "one that broke"], ["not_judged.dot", "one not judged"]));
}

function baseline() {
  if (!report.baseline) return null;
  const { verdict, headline, findings } = report.baseline;
  return section("baseline", "Baseline", "A change counts only when it stands out from the noise.", h("h3", mark(verdict), headline),
    pairs(findings.map(([label, text, tone]) => [h(`span.tone.${tone}`, label), text])));
}

function loadTest() {
  if (!report.load_test) return null;
  const { about, findings, bands } = report.load_test;
  const row = (each) => [[each.name, each.is_overloaded && h("span.quiet", " (overloaded)")], formatNumber(each.calls),
    h(each.failed && !each.is_overloaded ? "span.tone.broken" : "span", formatNumber(each.failed)), formatNumber(each.not_judged),
    formatMs(each.answer_p95_ms), formatNumber(each.replies), formatMs(each.p50), formatMs(each.p95), each.loss ?? "–"];
  return section("load", "Load test", null,
    h("ul.notes", findings.map(([verdict, text]) => h("li.finding", mark(verdict), h("span", text)))),
    bands.length > 0 && [loadChart(report.load_test),
      legend(["p50", "latency p50"], ["p95", "latency p95"], ["broken", "failed calls, with the 95% interval"], ["unsure", "95% interval of an onset"]),
      table(["calls at once", ">calls", ">failed", ">not judged", ">answer p95", ">replies", ">p50", ">p95", ">packet loss"], bands.map(row), "", 20)],
    h("p.quiet", about));
}

function soak() {
  if (!report.soak) return null;
  const { about, periods, tables } = report.soak;
  const top = Math.max(0.01, ...tables.flatMap(({ groups }) => groups.map((group) => group.high ?? 0)));
  const rate = (group) => h("div.rated", h("span", group.text), intervalBar(group.broken ? "broken" : "skipped", group, top));
  const row = (each) => [each.name, rate(each), formatNumber(each.broken),
    ...(each.counts ? [formatNumber(each.calls), formatNumber(each.counts.not_judged), formatMs(each.p95)] : ["", "", ""])];
  const groups = ({ name, groups }) =>
    table([name, "failure rate", ">broken", ...(groups[0].counts ? [">calls", ">not judged", ">p95"] : [">", ">", ">"])], groups.map(row));
  return section("soak", "Soak", about,
    periods.length > 0 && [periodsChart(periods), legend(["p50", "latency p50"], ["p95", "latency p95"], ["held", "held"], ["not_judged", "not judged"], ["broken", "broken"])],
    h("div.groups", tables.map(groups)));
}

function latency() {
  if (!report.latency) return null;
  const strips = ({ name, groups }) => table([name, "replies", ">p50", ">p95"],
    groups.map((group) => [group.name, latencyStrip(group, report.latency), formatMs(group.p50), formatMs(group.p95)]), ".strips", 6);
  return section("latency", "Latency", `${report.latency.about} A dot leads to its call.`,
    h("div.halves", latencyHistogram(report.latency), h("div.groups", report.latency.tables.map(strips))));
}

function lines() {
  if (!report.lines.length) return null;
  const row = ({ label, calls, asked, delivered }) => [h("a", { href: linkTo({ line: label }) }, label), pluralise(calls, "call"), asked, delivered];
  return section("lines", "Lines", "What each was asked to do to the caller's side, and what it did.",
    table(["line", "", "asked", "delivered"], report.lines.map(row), ".stacked", 6));
}

function notes() {
  return report.notes.length > 0 && section("notes", "Notes", null, folded(h("ul.notes", report.notes.map((note) => h("li", note)))));
}

const overview = () => [tiles(), report.warnings.map((text) => h("p.notice", text)),
  margins(), baseline(), loadTest(), failures(), gate(), callers(), soak(), matrix(), latency(), lines(), notes()];
