import { emptyNote, fill, h } from "./dom.js";
import { duration, roleName, tint } from "./format.js";
import { isWork, stateOf } from "./model.js";
import { go, pick } from "./location.js";
import { spanTitle } from "./labels.js";

// What ran when: a band for each role, with a track for each thing that it did at the same time.

const MOST_ZOOM = 1024;

export function timelineView() {
  let [drawn, zoom] = [null, 1];
  const chart = h("div.chart");
  const axis = h("div.axis");
  const scroller = h("div.chart-scroll", chart);
  const zoomBy = (factor, label, text) =>
    h("button", { "aria-label": label, onclick: () => go({ zoom: limited(zoom * factor) }) }, text);
  const legend = ["turn", "model", "tool", "question"].map((type) =>
    h(
      "span.legend",
      h(`i.bar.${type}`),
      { turn: "Turn or step", model: "Model call", tool: "Tool call", question: "Waiting for a person" }[
        type
      ],
    ),
  );
  const node = h(
    "div.timeline",
    h("div.toolbar", legend, h("span.grow"), zoomBy(1 / 2, "Zoom out", "−"), zoomBy(2, "Zoom in", "+")),
    scroller,
  );

  function update(run, at) {
    const total = Math.max(run.usage.seconds, 1e-4);
    const middle = (scroller.scrollLeft + scroller.clientWidth / 2) / scroller.scrollWidth;
    const before = zoom;
    zoom = limited(Number(at.zoom) || 1);
    if (drawn !== run)
      fill(
        chart,
        run.spans.length
          ? [h("div.band.scale", h("div.band-name"), axis), bands(run, total)]
          : emptyNote("Nothing has run yet."),
      );
    if (drawn !== run || zoom !== before) fill(axis, ticks(total, 6 * zoom));
    drawn = run;
    chart.style.setProperty("width", `${zoom * 100}%`);
    if (zoom !== before) scroller.scrollLeft = middle * scroller.scrollWidth - scroller.clientWidth / 2;
  }

  return { node, update };
}

const limited = (zoom) => Math.min(MOST_ZOOM, Math.max(1, zoom));

function ticks(total, most) {
  const power = 10 ** Math.floor(Math.log10(total / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => total / size <= most);
  const label = (time) =>
    step < 0.01 ? `${Number((time * 1000).toPrecision(8))} ms` : `${Number(time.toPrecision(8))} s`;
  return Array.from({ length: Math.ceil((total * 0.97) / step) }, (_, index) =>
    h("span", { style: { left: `${(100 * index * step) / total}%` } }, label(index * step)),
  );
}

function bands(run, total) {
  const byRole = Map.groupBy(run.spans, (span) => span.role);
  return ["", ...run.roles]
    .filter((role) => byRole.has(role))
    .map((role) => {
      const spans = byRole.get(role);
      const tracks = packed(spans);
      return h(
        "div.band",
        { style: tint(run, role) },
        h("div.band-name", role ? roleName(run, role) : "Steps"),
        h(
          "div.tracks",
          tracks.map((track) =>
            h(
              "div.track",
              track.map((span) => bar(run, span, total)),
            ),
          ),
        ),
      );
    });
}

/** Tracks in which no two spans overlap, and each span lies below the one that holds it. */
function packed(spans) {
  const [tracks, levels] = [[], new Map()];
  const endOf = (track) => track?.at(-1).until.seq ?? -1;
  const holder = (level) => tracks[level]?.at(-1);
  for (const span of spans) {
    let level = (levels.get(span.parent) ?? -1) + 1;
    // The track below a busy turn or step is kept for what happens inside that.
    const kept = () =>
      level > 0 &&
      holder(level - 1) !== span.parent &&
      endOf(tracks[level - 1]) > span.start.seq &&
      isWork(holder(level - 1));
    while (endOf(tracks[level]) > span.start.seq || kept()) level += 1;
    (tracks[level] ??= []).push(span);
    levels.set(span, level);
  }
  return tracks.filter(Boolean);
}

function bar(run, span, total) {
  const state = stateOf(run, span);
  const title = `${spanTitle(span)}, ${duration(span.seconds)}, ${state}`;
  const style = { left: `${(100 * span.start.clock) / total}%`, width: `${(100 * span.seconds) / total}%` };
  const text = { turn: "Turn", step: span.start.data.step }[span.type] ?? spanTitle(span);
  return h(
    `div.bar.${span.type}${state === "failed" ? ".failed" : ""}`,
    { ...pick(span.start.seq), style, title, "aria-label": title },
    text,
  );
}
