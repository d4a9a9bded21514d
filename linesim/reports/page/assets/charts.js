// The pictures. Across is in percent and down in pixels, so they fit any width and their text keeps its size.

const picture = (height, label, ...parts) => svg("svg.chart", { height, role: "group", "aria-label": label }, parts);
const tip = (text) => svg("title", text);
const upright = (kind, x, y1, y2) => svg(`line.${kind}`, { x1: across(x), x2: across(x), y1, y2 });
const level = (kind, from, to, y) => svg(`line.${kind}`, { x1: across(from), x2: across(to), y1: y, y2: y });
const block = (kind, from, to, y, height, ...rest) =>
  svg(`rect.${kind}`, { x: across(from), width: across(to - from), y, height }, rest);
const caption = (kind, x, y, text, anchor = x < 0.04 ? "start" : x > 0.94 ? "end" : "middle") =>
  svg(`text.${kind}`, { x: across(x), y, "text-anchor": anchor }, text);
const legend = (...entries) => h("p.legend", entries.map(([kind, text]) => h("span", h(`i.key.${kind}`), text)));
const inSeconds = (ms) => `${ms / 1000} s`;
const axisTime = (ms, longestMs) => (longestMs < 1000 ? inMs(ms) : inSeconds(ms));

function tallyBar(counts) {
  const parts = ["held", "not_judged", "broken", "skipped"].filter((verdict) => counts[verdict]);
  const words = parts.map((verdict) => `${figure(counts[verdict])} ${inWords(verdict)}`).join(", ");
  const part = (verdict) => h(`i.${verdict}`, { style: { flexGrow: counts[verdict] } });
  return h("div.tally", { role: "img", "aria-label": words, title: words }, parts.map(part));
}

/** A rate and its interval, on a scale from 0 to `top`. */
function intervalBar(verdict, { rate, low, high }, top = 1) {
  if (rate == null) return null;
  const parts = [level("rail", 0, 1, 6), level("span", low / top, high / top, 6)];
  parts.push(svg("circle.point", { cx: across(rate / top), cy: 6, r: 4 }));
  return svg(`svg.chart.interval.${verdict}`, { height: 12, "aria-hidden": "true" }, parts);
}

function stacksOf({ trials }) {
  const stacks = new Map();
  for (const trial of trials) stacks.set(trial.at, [...(stacks.get(trial.at) ?? []), trial]);
  return [...stacks.values()];
}

/** It is as tall as the others in its `row`. */
function marginChart(search, row) {
  const tallest = Math.max(1, ...row.flatMap(stacksOf).map((stack) => stack.length));
  const rise = Math.min(13, 104 / tallest);
  const y = 34 + tallest * rise;
  const dots = stacksOf(search).flatMap((stack) => stack.map((trial, n) =>
    svg("a", { href: linkTo({ call: trial.call }), tabindex: -1 }, tip(`${inWords(trial.verdict)} at ${trial.level}`),
      svg("svg", { x: across(trial.at), y: y - 10 - n * rise, overflow: "visible" }, trialShape(trial.verdict)))));
  const reach = search.level && [upright("reach", search.level.at, 18, y + 16), caption("strong", search.level.at, 12, search.level.text)];
  const required = search.required && [upright("required", search.required.at, y - 4, y + 38),
    caption("strong", search.required.at, y + 50, `required: ${search.required.text}`, search.required.at < 0.2 ? "start" : search.required.at > 0.8 ? "end" : "middle")];
  return picture(y + (row.some((each) => each.required) ? 56 : 36), search.detail,
    block("zone.unsure", 0, 1, y, 12), block("zone.held", 0, search.sure, y, 12), block("zone.broken", search.lost, 1, y, 12),
    search.ticks.map(({ at, text }) => [upright("grid", at, y + 12, y + 17), caption("axis", at, y + 30, text)]),
    reach, required, dots);
}

function trialShape(verdict) {
  if (verdict === "broken") return [svg("circle.hit", { r: 6 }), svg("path.cross", { d: "M-4-4 4 4M4-4-4 4" })];
  return svg(`circle.trial.${verdict}`, { r: 4.5 });
}

function latencyHistogram({ low, high, bins, p50, p95 }) {
  const at = (ms) => (ms - low) / (high - low);
  const [tallest, floor, size] = [Math.max(...bins), 150, (high - low) / bins.length];
  const bars = bins.map((count, n) => {
    const height = Math.max(2, (112 * count) / tallest);
    const words = `${figure(count)} from ${inMs(low + n * size)} to ${inMs(low + (n + 1) * size)}`;
    return count > 0 && block("bar", (n + 0.06) / bins.length, (n + 0.94) / bins.length, floor - height, height, tip(words));
  });
  const flag = (name, ms, y) => [upright("reach", at(ms), y + 4, floor), caption("strong", at(ms), y, `${name} ${inMs(ms)}`, at(ms) > 0.8 ? "end" : at(ms) < 0.2 ? "start" : "middle")];
  return picture(floor + 22, "How many replies took how long", bars, level("grid", 0, 1, floor),
    ticks(low, high, Math.min(6, high - low)).map((ms) => caption("axis", at(ms), floor + 16, axisTime(ms, high))), flag("p95", p95, 11), flag("p50", p50, 28));
}

function latencyStrip(group, { low, high }) {
  const at = (ms) => (ms - low) / (high - low);
  const dots = group.dots.map(([ms, call]) =>
    svg("a", { href: linkTo({ call }), tabindex: -1 }, tip(inMs(ms)), svg("circle.reply", { cx: across(at(ms)), cy: 9, r: 4 })));
  return picture(18, `Replies of ${group.name}`, level("rail", 0, 1, 9), dots, upright("reach", at(group.p50), 1, 17));
}

function periodsChart(periods) {
  const top = Math.max(1, ...periods.map((period) => period.p95 ?? 0)) * 1.1;
  const at = (seconds) => 0.1 + (0.9 * seconds) / (periods.at(-1).end_s || 1);
  const x = (n) => at((periods[n].start_s + periods[n].end_s) / 2);
  const y = (ms) => 140 - (130 * Math.max(ms, 0)) / top;
  const series = (name) => periods.map((period, n) => period[name] != null && [
    periods[n - 1]?.[name] != null &&
      svg(`line.series.${name}`, { x1: across(x(n - 1)), x2: across(x(n)), y1: y(periods[n - 1][name]), y2: y(period[name]) }),
    svg(`circle.series.${name}`, { cx: across(x(n)), cy: y(period[name]), r: 3.5 }, tip(`${period.name}: ${name} ${inMs(period[name])}`))]);
  const most = Math.max(1, ...periods.map((period) => period.calls));
  const half = Math.min(0.4 * (at(periods[0].end_s) - at(periods[0].start_s)), 0.04);
  const columns = periods.map((period, n) => {
    let floor = 210;
    return ["broken", "not_judged", "held"].map((verdict) => {
      const height = period.counts[verdict] && Math.max(2, (50 * period.counts[verdict]) / most);
      const words = `${period.name}: ${figure(period.counts[verdict])} ${inWords(verdict)}`;
      return height > 0 && block(`column.${verdict}`, x(n) - half, x(n) + half, (floor -= height), height, tip(words));
    });
  });
  const named = periods.reduce((kept, _, n) => (n && x(n) - x(kept.at(-1)) < 0.18 ? kept : [...kept, n]), []);
  return picture(232, "Latency and verdicts over time",
    ticks(0, top, 4).map((ms) => [level("grid", 0.1, 1, y(ms)), caption("axis", 0, y(ms) + 4, axisTime(ms, top))]),
    series("p95"), series("p50"), columns, caption("axis", 0, 200, "calls"),
    named.map((n) => caption("axis", x(n), 226, periods[n].name, x(n) > 0.97 ? "end" : "middle")));
}
