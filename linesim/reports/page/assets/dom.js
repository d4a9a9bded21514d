// Builds elements. Every string becomes a text node, so nothing that anybody said is ever read as markup.

const report = JSON.parse(document.getElementById("data").textContent);
const VERDICTS = ["broken", "not_judged", "held", "skipped"];

function filled(element, name, attributes, children) {
  const classes = name.split(".").slice(1);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  if (attributes?.constructor !== Object) children = [attributes, ...children];
  else for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(element.style, value); // The page's policy forbids the attribute.
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

const h = (name, attributes, ...children) =>
  filled(document.createElement(name.split(".")[0]), name, attributes, children);
const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name.split(".")[0]), name, attributes, children);

const verdictText = (verdict) => verdict.replaceAll("_", " ");
const formatNumber = (value) => value.toLocaleString("en");
const pluralise = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatMs = (ms) => (ms == null ? "–" : `${formatNumber(ms)} ms`);
const formatClock = (ms) => `${Math.floor(ms / 60000)}:${(Math.floor((ms % 60000) / 100) / 10).toFixed(1).padStart(4, "0")}`;
const percent = (share) => `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(3)}%`;

const mark = (verdict) => h(`span.mark.${verdict}`, { role: "img", "aria-label": verdictText(verdict) });
const badge = (verdict) => h(`span.badge.${verdict}`, h(`span.mark.${verdict}`, { "aria-hidden": "true" }), verdictText(verdict));
/** A quarantined result keeps its true verdict beside its tag. One that needed a retry is never shown simply as held. */
const statusBadge = ({ verdict, status }) => (status === "quarantined" ? [badge(verdict), tag(status)] : badge(status));
const tag = (status) => h(`span.tag.${status}`, verdictText(status));
const linkTo = (fields) => `#${new URLSearchParams(fields)}`;
const pairs = (rows) => h("dl.pairs", rows.map(([name, value]) => [h("dt", name), h("dd", value)]));

function table(headings, rows, kind = "", most = undefined) {
  const heading = (text) => (text.startsWith(">") ? h("th.number", text.slice(1)) : h("th", text));
  const cell = (content, n) => h(headings[n].startsWith(">") ? "td.number" : "td", { "data-name": headings[n] }, content);
  const body = h("tbody", rows.map((row) => h("tr", row.map(cell))));
  return folded(h("div.scroll", h(`table${kind}`, h("thead", h("tr", headings.map(heading))), body)), body, most);
}

/** Shows the first few of `holder`'s children, and the rest on request. */
function folded(whole, holder = whole, most = 12) {
  const rest = [...holder.children].slice(most);
  if (rest.length < 3) return whole;
  for (const each of rest) each.hidden = true;
  const unfold = ({ target }) => {
    for (const each of rest) each.hidden = false;
    target.remove();
  };
  return h("div", whole, h("button.more", { onclick: unfold }, `Show ${formatNumber(rest.length)} more`));
}

/** Returns round numbers from `low` to `high`, about `count` of them. */
function ticks(low, high, count) {
  const rough = Math.max(high - low, 1) / count;
  const size = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((each) => each * size >= rough) * size;
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => +((first + n) * step).toPrecision(12));
}
