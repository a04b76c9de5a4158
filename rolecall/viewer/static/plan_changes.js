import { h } from "./dom.js";
import { badge } from "./format.js";

// What a replan changed.

/** The parts of a plan's step, each as text. Undefined is a part that the run did not record. */
const STEP_PARTS = {
  task: (step) => step.task ?? "",
  tool: (step) => step.tool ?? "",
  arguments: (step) => (step.tool ? step.args : ""),
  role: (step) => step.role ?? "",
  after: (step) => step.needs.toSorted().join(", "),
};
const CHANGE_TONES = { added: "good", changed: "warn", removed: "bad", kept: "plain" };

/** Each step that a replan added, changed or removed, and each that it kept and needs a word on. */
export function replanChanges({ before, steps }) {
  if (!before) return [];
  const removed = [...before.steps.values()].filter((step) => !steps.has(step.id));
  return [
    ...removed.map((step) => ({ how: "removed", step })),
    ...[...steps.values()].map((step) => stepChange(before.steps.get(step.id), step)).filter(Boolean),
  ];
}

function stepChange(was, step) {
  if (!was) return { how: "added", step };
  if (was === step) return null; // it was done
  const parts = Object.entries(STEP_PARTS).map(([name, read]) => ({ name, old: read(was), now: read(step) }));
  const known = parts.filter(({ old, now }) => old !== undefined && now !== undefined);
  const differences = known.filter(({ old, now }) => old !== now);
  const remark =
    known.length < parts.length && "Its arguments may have changed: this run did not record them here.";
  if (differences.length) return { how: "changed", step, differences, remark };
  if (remark) return { how: "kept", step, remark };
  return was.last?.data.status === "failed" && { how: "kept", step, remark: "It failed, and is unchanged." };
}

export function changeList(changes) {
  return h(
    "div.changes",
    h("h3", "What this replan changed"),
    changes.length ? changes.map(changeRow) : h("p.muted", "Nothing: the steps are as they were."),
  );
}

function changeRow({ how, step, differences = [], remark }) {
  const whole = { added: stepSummary(step), removed: h("del", stepSummary(step)) }[how];
  return h(
    "div.change",
    badge(how, CHANGE_TONES[how]),
    h("code", step.id),
    h("div", whole, differences.map(changedPart), remark && h("p.muted", remark)),
  );
}

const changedPart = ({ name, old, now }) =>
  h("p", h("span.label", name), " ", h("del", old || "none"), " → ", h("ins", now || "none"));

export const stepCall = ({ tool, args }) => `${tool}(${args === "{}" ? "" : (args ?? "…")})`;

export function stepSummary(step) {
  const { task, tool, role, needs } = step;
  const parts = [
    task,
    tool && stepCall(step),
    role && `role ${role}`,
    needs.length && `after ${needs.join(", ")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}
