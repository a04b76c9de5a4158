import { emptyNote, fill, h } from "./dom.js";
import { badge, roleName, shorten, toneOf } from "./format.js";
import { isUnder, parentKey, stateOf } from "./model.js";
import { go, pick } from "./location.js";

// Plans and SOPs: each version as a graph, and what a replan changed.

const BOX = { width: 216, height: 100, across: 20, down: 32 };

export function graphView() {
  const node = h("div.graphs");
  let drawn = [];

  function update(run, at) {
    if (drawn[0] === run && drawn[1] === at.graph) return;
    drawn = [run, at.graph];
    const plans = plansOf(run);
    fill(
      node,
      plans.length
        ? plans.map((versions) => planSection(run, versions, Number(at.graph)))
        : emptyNote("This run has no plan or SOP."),
    );
  }

  return { node, update };
}

/** Each plan as a list of versions. A version knows the latest event of each step until it was replaced. */
function plansOf(run) {
  const plans = [];
  const owner = (event, name) => {
    const named = plans.filter((versions) => versions[0].event.data.name === name);
    return named.findLast((versions) => isUnder(event.key, parentKey(versions[0].event.key))) ?? named.at(-1);
  };
  for (const event of run.events) {
    const { kind, data } = event;
    if (kind === "graph") {
      const versions = (data.version && owner(event, data.name)) || plans[plans.push([]) - 1];
      const before = versions.at(-1);
      const stands = ([id, latest]) =>
        latest.data.status === "done" &&
        data.steps.every((step) => step.id !== id || sameStep(step, stepIn(before, id)));
      versions.push({ event, before, latest: new Map([...(before?.latest ?? [])].filter(stands)) });
    } else if (kind === "step_started" || kind === "step_finished") {
      owner(event, data.graph)?.at(-1).latest.set(data.step, event);
    }
  }
  return plans;
}

const stepIn = (version, id) =>
  version && (version.event.data.steps.find((step) => step.id === id) ?? stepIn(version.before, id));
const sameStep = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A version's own steps, after those done earlier, which it may build on. */
function stepsOf(version) {
  const own = version.event.data.steps;
  const earlier = [...version.latest.keys()].filter((id) => !own.some((step) => step.id === id));
  return [...earlier.map((id) => stepIn(version.before, id)).filter(Boolean), ...own];
}

function changesOf(version) {
  if (!version.before) return [];
  const [old, now] = [stepsOf(version.before), stepsOf(version)];
  const changes = old
    .filter((step) => !now.some(({ id }) => id === step.id))
    .map((step) => ({ how: "removed", step }));
  for (const step of now) {
    const was = old.find(({ id }) => id === step.id);
    if (!sameStep(was, step)) changes.push({ how: was ? "changed" : "added", step, was });
  }
  return changes;
}

function planSection(run, versions, chosen) {
  const version = versions.find(({ event }) => event.seq === chosen) ?? versions.at(-1);
  const { name, source } = version.event.data;
  const changes = changesOf(version);
  const tab = (other, index) =>
    h(
      "button",
      {
        "aria-pressed": String(other === version),
        "data-focus": `graph${other.event.seq}`,
        onclick: () => go({ graph: other.event.seq }),
      },
      index ? `Replan ${index}` : "First plan",
    );
  return h(
    "section.plan",
    h(
      "div.toolbar",
      h("h2", source === "sop" ? `SOP ${name}` : "Plan"),
      version.event.role && roleName(run, version.event.role),
      h("span.grow"),
      versions.length > 1 && h("div.segments", versions.map(tab)),
    ),
    h("div.canvas", drawing(run, version, changes, version !== versions.at(-1))),
    version.before &&
      h(
        "div.changes",
        h("h3", "What this replan changed"),
        changes.length ? changes.map(changeLine) : h("p.muted", "Nothing: the same steps were tried again."),
      ),
  );
}

function stepText({ task, tool, role, needs }) {
  return [task, tool && `tool ${tool}`, role && `role ${role}`, needs?.length && `after ${needs.join(", ")}`]
    .filter(Boolean)
    .join(" · ");
}

function changeLine({ how, step, was }) {
  const tone = { added: "good", changed: "warn", removed: "bad" }[how];
  return h(
    "div.change",
    badge(how, tone),
    h("code", step.id),
    h(
      "span",
      was && [h("del", stepText(was)), h("br")],
      how === "removed" ? h("del", stepText(step)) : stepText(step),
    ),
  );
}

/** Rows of steps, each below all that it needs, and near them. */
function laidOut(steps) {
  const [byId, depths, spots] = [new Map(steps.map((step) => [step.id, step])), new Map(), new Map()];
  const needs = (step) => (step.needs ?? []).filter((id) => byId.has(id));
  const depth = (step) => {
    if (!depths.has(step))
      depths.set(step, 0).set(step, Math.max(0, ...needs(step).map((id) => depth(byId.get(id)) + 1)));
    return depths.get(step);
  };
  const rows = [...Map.groupBy(steps, depth)].sort(([a], [b]) => a - b).map(([, row]) => row);
  const widest = Math.max(0, ...rows.map((row) => row.length));
  const pull = (step) =>
    needs(step).reduce((sum, id) => sum + (spots.get(id)?.x ?? 0) / needs(step).length, 0);
  rows.forEach((row, level) => {
    row
      .sort((a, b) => pull(a) - pull(b))
      .forEach((step, index) => {
        spots.set(step.id, {
          x: (index + (widest - row.length) / 2) * (BOX.width + BOX.across),
          y: level * (BOX.height + BOX.down),
        });
      });
  });
  const above = new Map();
  for (const step of rows.flat())
    above.set(step.id, new Set(needs(step).flatMap((id) => [id, ...(above.get(id) ?? [])])));
  // An edge that a longer path implies would only tangle the drawing.
  const direct = (step) => needs(step).filter((id) => !needs(step).some((other) => above.get(other).has(id)));
  const edges = steps.flatMap((step) => direct(step).map((id) => [spots.get(id), spots.get(step.id)]));
  return {
    spots,
    edges,
    width: widest * (BOX.width + BOX.across) - BOX.across,
    height: rows.length * (BOX.height + BOX.down) - BOX.down,
  };
}

function edge([from, to]) {
  const [x1, y1, x2, y2] = [from.x + BOX.width / 2, from.y + BOX.height, to.x + BOX.width / 2, to.y - 2];
  const half = BOX.down / 2;
  // An edge that skips a row goes down the gap beside the boxes there.
  const gap = x1 + ((x2 < x1 ? -1 : 1) * (BOX.width + BOX.across)) / 2;
  const route =
    y2 - y1 > BOX.down
      ? `C${x1} ${y1 + half} ${gap} ${y1} ${gap} ${y1 + BOX.down} V${y2 - BOX.down} C${gap} ${y2} ${x2} ${y2 - half - 8} ${x2} ${y2}`
      : `C${x1} ${y1 + half} ${x2} ${y2 - half - 6} ${x2} ${y2}`;
  return h("path", { d: `M${x1} ${y1} ${route} m-4 -6 l4 6 l4 -6` });
}

function drawing(run, version, changes, replaced) {
  const steps = stepsOf(version);
  if (!steps.length) return emptyNote("No steps.");
  const { spots, edges, width, height } = laidOut(steps);
  const box = (step) => {
    const event = version.latest.get(step.id);
    const span = run.spanOf.get(event);
    const state =
      event?.data.status ?? (span ? stateOf(run, span) : replaced || !run.live ? "not run" : "waiting");
    const tone = event ? toneOf(state) : "plain";
    const { x, y } = spots.get(step.id);
    const style = { left: `${x}px`, top: `${y}px`, width: `${BOX.width}px`, height: `${BOX.height}px` };
    const change = changes.find((other) => other.step === step);
    return h(
      `div.node.${tone}`,
      { ...(event && pick((span?.start ?? event).seq)), style, title: stepText(step) },
      h(
        "div.byline",
        h("code", step.id),
        change && h("span.cause", change.how),
        h("span.grow"),
        badge(event?.data.attempt > 1 ? `${state} ×${event.data.attempt}` : state, tone),
      ),
      h("p.text.clamped", step.task !== step.tool && shorten(step.task ?? "", 200)),
      h("div.byline", step.role && roleName(run, step.role), step.tool && h("code.muted", `${step.tool}()`)),
    );
  };
  return h(
    "div.drawing",
    { style: { width: `${width}px`, height: `${height}px` } },
    h("svg", { width, height, "aria-hidden": "true" }, edges.map(edge)),
    steps.map(box),
  );
}
