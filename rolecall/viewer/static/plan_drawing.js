import { emptyNote, h } from "./dom.js";
import { badge, roleName, shorten, toneOf } from "./format.js";
import { pick } from "./location.js";
import { stepCall, stepSummary } from "./plan_changes.js";
import { planLayout } from "./plan_layout.js";
import { stepSpan, stepState } from "./plan_model.js";
import { loopTone, stepRules } from "./plan_rules.js";

// One version of a plan or SOP as boxes and arrows. A box has a line for each of its step's rules.

const STEP_HEIGHT = { plain: 100, rule: 19 };
const IDLE_STATES = new Set(["not run", "not seen", "no items", "sent back", "removed"]);
const KIND_NAMES = {
  approve: "approval",
  sop: "nested SOP",
  wait: "signal",
  sleep: "timer",
  fail: "failure",
};

export function planDrawing(run, version, changes) {
  const steps = [...version.steps.values()];
  if (!steps.length) return emptyNote("No steps.");
  const states = new Map(steps.map((step) => [step, stepState(run, version, step)]));
  const rules = new Map(steps.map((step) => [step, stepRules(run, step, states.get(step))]));
  const changed = new Map(changes.filter(({ how }) => how !== "kept").map(({ how, step }) => [step, how]));
  const heightOf = (step) => STEP_HEIGHT.plain + STEP_HEIGHT.rule * rules.get(step).length;
  const { boxes, edges, loops, width, height } = planLayout(steps, heightOf);
  return h(
    "div.drawing",
    { style: { width: `${width}px`, height: `${height}px` } },
    h(
      "svg",
      { width, height, "aria-hidden": "true" },
      edges.map((d) => h("path", { d })),
      loops.map(({ step, path }) => h(`path.loop.${loopTone(step)}`, { d: path })),
    ),
    steps.map((step) =>
      stepBox(run, step, {
        state: states.get(step),
        box: boxes.get(step.id),
        rules: rules.get(step),
        change: changed.get(step),
      }),
    ),
  );
}

function stepBox(run, step, { state, box, rules, change }) {
  const tone = IDLE_STATES.has(state) ? "plain" : toneOf(state);
  const style = { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` };
  const opens = step.last && (stepSpan(run, step.last)?.start ?? step.last);
  const title = [stepSummary(step), ...rules.map((rule) => rule.text)].join("\n");
  const kind = KIND_NAMES[step.kind];
  return h(
    `div.node.${tone}`,
    { ...(opens && pick(opens.seq)), style, title, "data-step": step.id },
    h(
      "div.byline",
      h("code", step.id),
      change && h("span.cause", change),
      h("span.grow"),
      badge(state, tone),
    ),
    h("p.text.clamped", step.task !== step.tool && shorten(step.task ?? "", 200)),
    rules.map((rule) => h(`p.rule.${rule.tone ?? "plain"}`, shorten(rule.text, 200))),
    h(
      "div.byline",
      step.role && roleName(run, step.role),
      step.tool && h("code.muted", shorten(stepCall(step), 200)),
      kind && h("span.muted", kind),
      h("span.grow"),
      step.timesRun > 1 && h("span.times", `ran ${step.timesRun}×`),
    ),
  );
}
