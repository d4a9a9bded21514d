// Draws one call's two tracks, and plays its audio.

const audio = h("audio", { preload: "auto" });
const TRACK_PX = 64;
const MOST_ZOOM = 64;

function wavePath(peaks) {
  const heights = Array.from(atob(peaks), (peak) => Math.max(peak.charCodeAt(0), 3));
  const edge = (sign) => heights.map((height, n) => `${n + 0.5} ${sign * height}`);
  const d = `M${edge(1).join("L")}L${edge(-1).reverse().join("L")}Z`;
  return svg("svg", { viewBox: `0 -260 ${heights.length} 520`, preserveAspectRatio: "none", width: "100%", height: TRACK_PX }, svg("path", { d }));
}

class Player {
  constructor(call, onTime) {
    Object.assign(this, { call, onTime, atMs: 0, zoom: 1, lengthMs: Math.max(call.wave.length_ms, 1) });
    this.head = h("i.head");
    this.clock = h("span.clock");
    this.ruler = h("div.ruler");
    this.problem = h("p.notice", { hidden: call.no_audio ? null : "" }, call.no_audio);
    this.button = h("button.play", { onclick: () => this.toggle(), disabled: !!call.no_audio && "" });
    this.tracks = h("div.tracks", { onclick: (event) => this.clicked(event) }, this.track("caller"), this.track("agent"), this.bands(), this.ruler, this.head);
    this.frame = h("div.frame", { tabindex: 0, role: "slider", "aria-label": "Place in the call", "aria-valuemax": this.lengthMs }, this.tracks);
    const zoom = (sign, label, factor) => h("button", { "aria-label": label, title: label, onclick: () => this.zoomBy(factor) }, sign);
    const { overlaps, lost, stalls } = call.wave;
    const keys = [["caller", "caller"], ["agent", "agent"], overlaps.length && ["overlap", "both speak"],
      lost.length && ["broken", "lost packets"], stalls.length && ["not_judged", "linesim's clock was late"]];
    this.element = h("div.player", h("div.controls", this.button, this.clock, legend(...keys.filter(Boolean)),
      h("span.zoom", zoom("−", "Zoom out", 0.5), zoom("+", "Zoom in", 2))), this.frame, this.problem);
    this.zoomBy(1);
    this.show();
  }

  span(fromMs, toMs) {
    return { left: percent(fromMs / this.lengthMs), width: percent((Math.min(toMs, this.lengthMs) - fromMs) / this.lengthMs) };
  }

  track(speaker) {
    const { peaks, lost } = this.call.wave;
    const label = (turn) => h("span.turn", { style: this.span(turn.start_ms, turn.end_ms), title: turn.text }, turn.text);
    const wait = ({ start_ms, latency_ms }) => latency_ms > 0 &&
      h("span.wait", { style: this.span(start_ms - latency_ms, start_ms), title: `latency ${formatMs(latency_ms)}` }, h("span", `${(latency_ms / 1000).toFixed(1)} s`));
    const turns = this.call.turns.filter((turn) => turn.speaker === speaker);
    const labels = h("div.labels", turns.map(wait), turns.map(label));
    const wave = peaks ? wavePath(peaks[speaker]) : h("div.unseen");
    if (speaker === "agent") return h("div.track.agent", wave, labels);
    return h("div.track.caller", labels, wave, h("div.losses", lost.map(([from, to]) => h("i.lost", { style: this.span(from, to) }))));
  }

  bands() {
    const band = (kind) => ([from, to]) => h(`i.band.${kind}`, { style: this.span(from, to) });
    return [this.call.wave.overlaps.map(band("overlap")), this.call.wave.stalls.map(band("stall"))];
  }

  zoomBy(factor) {
    this.zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
    this.tracks.style.width = `${this.zoom * 100}%`;
    const label = (ms) => (this.lengthMs > 120000 ? formatClock(ms).replace(/\.0$/, "") : formatSeconds(ms));
    const marks = ticks(0, this.lengthMs * (1 - 0.07 / this.zoom), 7 * this.zoom);
    this.ruler.replaceChildren(...marks.map((ms) => h("span", { style: { left: percent(ms / this.lengthMs) } }, label(ms))));
    this.frame.scrollLeft = this.head.offsetLeft - this.frame.clientWidth / 2;
  }

  clicked(event) {
    const { left, width } = this.tracks.getBoundingClientRect();
    this.playFrom(((event.clientX - left) / width) * this.lengthMs);
  }

  load() {
    if (this.url || this.call.no_audio) return;
    const text = atob(document.getElementById(`sound-${this.call.number}`).textContent);
    const bytes = Uint8Array.from(text, (letter) => letter.charCodeAt(0));
    audio.src = this.url = URL.createObjectURL(new Blob([bytes], { type: "audio/webm" }));
    audio.onplay = audio.onpause = audio.ontimeupdate = () => this.follow();
    audio.onerror = () => Object.assign(this.problem, { hidden: false, textContent: "This browser cannot play the audio, which is Opus in WebM." });
  }

  seek(ms) {
    this.atMs = Math.min(Math.max(ms, 0), this.lengthMs);
    this.load();
    if (this.url) audio.currentTime = this.atMs / 1000;
    this.show();
  }

  playFrom(ms) {
    this.seek(ms);
    if (this.url) audio.play().catch(() => this.show()); // The browser refuses if another call is chosen at once.
  }

  toggle() {
    if (this.url && !audio.paused) audio.pause();
    else this.playFrom(this.url && audio.ended ? 0 : this.atMs);
  }

  follow() {
    cancelAnimationFrame(this.next);
    this.atMs = audio.currentTime * 1000;
    this.show();
    if (audio.paused) return;
    const x = this.head.offsetLeft - this.frame.scrollLeft;
    if (x < 0 || x > this.frame.clientWidth) this.frame.scrollLeft += x - 24;
    this.next = requestAnimationFrame(() => this.follow());
  }

  show() {
    const playing = !!this.url && !audio.paused;
    this.head.style.left = percent(this.atMs / this.lengthMs);
    this.clock.textContent = `${formatClock(this.atMs)} / ${formatClock(this.lengthMs)}`;
    this.button.classList.toggle("playing", playing);
    this.button.setAttribute("aria-label", playing ? "Pause" : "Play");
    this.frame.setAttribute("aria-valuenow", Math.round(this.atMs));
    this.frame.setAttribute("aria-valuetext", formatClock(this.atMs));
    this.onTime(this.atMs);
  }

  close() {
    cancelAnimationFrame(this.next);
    audio.onplay = audio.onpause = audio.ontimeupdate = audio.onerror = null;
    audio.pause();
    if (this.url) URL.revokeObjectURL(this.url);
  }
}
