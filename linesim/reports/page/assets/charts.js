// Draws the charts. x is in percent and y in pixels, so they fit any width and their text keeps its size.

const chart = (height, label, ...parts) => svg("svg.chart", { height, role: "group", "aria-label": label }, parts);
const tip = (text) => svg("title", text);
const verticalLine = (kind, x, y1, y2) => svg(`line.${kind}`, { x1: percent(x), x2: percent(x), y1, y2 });
const horizontalLine = (kind, from, to, y) => svg(`line.${kind}`, { x1: percent(from), x2: percent(to), y1: y, y2: y });
const block = (kind, from, to, y, height, ...rest) =>
  svg(`rect.${kind}`, { x: percent(from), width: percent(to - from), y, height }, rest);
const caption = (kind, x, y, text, anchor = x < 0.04 ? "start" : x > 0.94 ? "end" : "middle") =>
  svg(`text.${kind}`, { x: percent(x), y, "text-anchor": anchor }, text);
const legend = (...entries) => h("p.legend", entries.map(([kind, text]) => h("span", h(`i.key.${kind}`), text)));
const formatSeconds = (ms) => `${ms / 1000} s`;
const axisTime = (ms, longestMs) => (longestMs < 1000 ? formatMs(ms) : formatSeconds(ms));

function verdictBar(counts) {
  const parts = ["held", "not_judged", "broken", "skipped"].filter((verdict) => counts[verdict]);
  const words = parts.map((verdict) => `${formatNumber(counts[verdict])} ${verdictText(verdict)}`).join(", ");
  const part = (verdict) => h(`i.${verdict}`, { style: { flexGrow: counts[verdict] } });
  return h("div.tally", { role: "img", "aria-label": words, title: words }, parts.map(part));
}

/** Draws a rate and its interval, on a scale from 0 to `top`. */
function intervalBar(verdict, { rate, low, high }, top = 1) {
  if (rate == null) return null;
  const parts = [horizontalLine("rail", 0, 1, 6), horizontalLine("span", low / top, high / top, 6)];
  parts.push(svg("circle.point", { cx: percent(rate / top), cy: 6, r: 4 }));
  return svg(`svg.chart.interval.${verdict}`, { height: 12, "aria-hidden": "true" }, parts);
}

function stacksOf({ trials }) {
  const stacks = new Map();
  for (const trial of trials) stacks.set(trial.at, [...(stacks.get(trial.at) ?? []), trial]);
  return [...stacks.values()];
}

/** Draws one search, as tall as the others in its `row`. */
function marginChart(search, row) {
  const tallest = Math.max(1, ...row.flatMap(stacksOf).map((stack) => stack.length));
  const rise = Math.min(13, 104 / tallest);
  const y = 34 + tallest * rise;
  const dots = stacksOf(search).flatMap((stack) => stack.map((trial, n) =>
    svg("a", { href: linkTo({ call: trial.call }), tabindex: -1 }, tip(`${verdictText(trial.verdict)} at ${trial.text}`),
      svg("svg", { x: percent(trial.at), y: y - 10 - n * rise, overflow: "visible" }, trialShape(trial.verdict)))));
  const reach = search.level && [verticalLine("reach", search.level.at, 18, y + 16), caption("strong", search.level.at, 12, search.level.text)];
  const required = search.required && [verticalLine("required", search.required.at, y - 4, y + 38),
    caption("strong", search.required.at, y + 50, `required: ${search.required.text}`, search.required.at < 0.2 ? "start" : search.required.at > 0.8 ? "end" : "middle")];
  return chart(y + (row.some((each) => each.required) ? 56 : 36), search.detail,
    block("zone.unsure", 0, 1, y, 12), block("zone.held", 0, search.sure, y, 12), block("zone.broken", search.lost, 1, y, 12),
    search.ticks.map(({ at, text }) => [verticalLine("grid", at, y + 12, y + 17), caption("axis", at, y + 30, text)]),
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
    const words = `${formatNumber(count)} from ${formatMs(low + n * size)} to ${formatMs(low + (n + 1) * size)}`;
    return count > 0 && block("bar", (n + 0.06) / bins.length, (n + 0.94) / bins.length, floor - height, height, tip(words));
  });
  const flag = (name, ms, y) => [verticalLine("reach", at(ms), y + 4, floor), caption("strong", at(ms), y, `${name} ${formatMs(ms)}`, at(ms) > 0.8 ? "end" : at(ms) < 0.2 ? "start" : "middle")];
  return chart(floor + 22, "How many replies took how long", bars, horizontalLine("grid", 0, 1, floor),
    ticks(low, high, Math.min(6, high - low)).map((ms) => caption("axis", at(ms), floor + 16, axisTime(ms, high))), flag("p95", p95, 11), flag("p50", p50, 28));
}

function latencyStrip(group, { low, high }) {
  const at = (ms) => (ms - low) / (high - low);
  const dots = group.dots.map(([ms, call]) =>
    svg("a", { href: linkTo({ call }), tabindex: -1 }, tip(formatMs(ms)), svg("circle.reply", { cx: percent(at(ms)), cy: 9, r: 4 })));
  return chart(18, `Replies of ${group.name}`, horizontalLine("rail", 0, 1, 9), dots, verticalLine("reach", at(group.p50), 1, 17));
}

function periodsChart(periods) {
  const top = Math.max(1, ...periods.map((period) => period.p95 ?? 0)) * 1.1;
  const at = (seconds) => 0.1 + (0.9 * seconds) / (periods.at(-1).end_s || 1);
  const x = (n) => at((periods[n].start_s + periods[n].end_s) / 2);
  const y = (ms) => 140 - (130 * Math.max(ms, 0)) / top;
  const series = (name) => periods.map((period, n) => period[name] != null && [
    periods[n - 1]?.[name] != null &&
      svg(`line.series.${name}`, { x1: percent(x(n - 1)), x2: percent(x(n)), y1: y(periods[n - 1][name]), y2: y(period[name]) }),
    svg(`circle.series.${name}`, { cx: percent(x(n)), cy: y(period[name]), r: 3.5 }, tip(`${period.name}: ${name} ${formatMs(period[name])}`))]);
  const most = Math.max(1, ...periods.map((period) => period.calls));
  const half = Math.min(0.4 * (at(periods[0].end_s) - at(periods[0].start_s)), 0.04);
  const columns = periods.map((period, n) => {
    let floor = 210;
    return ["broken", "not_judged", "held"].map((verdict) => {
      const height = period.counts[verdict] && Math.max(2, (50 * period.counts[verdict]) / most);
      const words = `${period.name}: ${formatNumber(period.counts[verdict])} ${verdictText(verdict)}`;
      return height > 0 && block(`column.${verdict}`, x(n) - half, x(n) + half, (floor -= height), height, tip(words));
    });
  });
  const named = periods.reduce((kept, _, n) => (n && x(n) - x(kept.at(-1)) < 0.18 ? kept : [...kept, n]), []);
  return chart(232, "Latency and verdicts over time",
    ticks(0, top, 4).map((ms) => [horizontalLine("grid", 0.1, 1, y(ms)), caption("axis", 0, y(ms) + 4, axisTime(ms, top))]),
    series("p95"), series("p50"), columns, caption("axis", 0, 200, "calls"),
    named.map((n) => caption("axis", x(n), 226, periods[n].name, x(n) > 0.97 ? "end" : "middle")));
}

const ONSET_NAMES = { failures: "fails", words: "words fail", latency: "slows", greeting: "greeting slows", answer: "answer slows" };

/** Draws the latency over the share of calls that failed, both against the calls at once. */
function loadChart({ bands, onsets, overloaded_from }) {
  const [left, most, head] = [0.1, bands.at(-1).high, 14 * Math.max(onsets.length, 1) + 8];
  const [latencyFloor, failureFloor] = [head + 170, head + 295];
  const at = (calls) => left + ((1 - left) * calls) / (most + 0.5);
  const x = (band) => at((band.low + band.high) / 2);
  const longest = Math.max(1, ...bands.map((band) => band.p95 ?? 0)) * 1.1;
  const worst = Math.min(100, Math.max(4, ...bands.map((band) => 130 * (band.rate ?? 0))));
  const yOfMs = (ms) => latencyFloor - (170 * Math.max(ms, 0)) / longest;
  const yOfShare = (share) => failureFloor - (80 * Math.min(100 * share, worst)) / worst;
  const timed = bands.filter((band) => band.p50 != null);
  const series = (name) => timed.map((band, n) => [
    n > 0 && svg(`line.series.${name}`, { x1: percent(x(timed[n - 1])), x2: percent(x(band)), y1: yOfMs(timed[n - 1][name]), y2: yOfMs(band[name]) }),
    svg(`circle.series.${name}`, { cx: percent(x(band)), cy: yOfMs(band[name]), r: 3.5 }, tip(`${band.name} calls at once: ${name} ${formatMs(band[name])}`))]);
  const failures = bands.map((band) => band.rate != null && svg(`g.${band.failed && !band.is_overloaded ? "broken" : "skipped"}`,
    tip(`${band.name} calls at once: ${formatNumber(band.failed)} of ${formatNumber(band.calls)} failed, ${band.text}`),
    band.failed > 0 && verticalLine("span", x(band), yOfShare(band.rate_low), yOfShare(band.rate_high)),
    svg("circle.point", { cx: percent(x(band)), cy: yOfShare(band.rate), r: band.failed ? 4 : 2.5 })));
  const overloaded = overloaded_from != null && [block("shade.not_judged", at(overloaded_from - 0.5), 1, head, failureFloor - head),
    caption("strong", 0.99, latencyFloor + 32, "linesim did not keep up", "end")];
  const label = (onset, n) => [verticalLine("required", at(onset.at), 14 * n + 16, failureFloor),
    caption("strong", at(onset.at), 14 * n + 12, `${ONSET_NAMES[onset.measure]} past ${onset.at}`, at(onset.at) > 0.8 ? "end" : "middle")];
  const axisLine = (y, text) => [horizontalLine("grid", left, 1, y), caption("axis", 0, y + 4, text)];
  return chart(failureFloor + 38, "Latency and failures against the calls at once",
    overloaded, onsets.map(({ low, high }) => block("shade.skipped", at(low), at(high), head, failureFloor - head)),
    ticks(0, longest, 4).map((ms) => axisLine(yOfMs(ms), axisTime(ms, longest))),
    ticks(0, worst, 3).map((each) => axisLine(yOfShare(each / 100), `${each}%`)),
    caption("strong", 0, head - 6, "latency"), caption("strong", 0, latencyFloor + 32, "calls that failed"),
    onsets.map(label), series("p95"), series("p50"), failures,
    ticks(0, most, Math.min(8, most)).map((calls) => caption("axis", at(calls), failureFloor + 18, formatNumber(calls))),
    caption("axis", (1 + left) / 2, failureFloor + 34, "calls at once"));
}
