import { h } from "./dom.js";
import { counted, roleName, when } from "./format.js";
import { lastRunEvent } from "./model.js";

// What a run waits for, and until when. `now` is the server's time, which an exported page lacks.

export const hasPassed = (due, now) => due != null && due <= now;

/** The deadline or the end of a `question` or a `wait` event. */
export const dueOf = ({ kind, data }) =>
  kind === "question" ? data.question.due : kind === "wait" ? data.due : null;

export function untilText(due, now) {
  if (due == null) return "";
  return ` until ${when(due)}${hasPassed(due, now) ? ", which has passed" : ""}`;
}

const waitText = ({ signal, due }, now) =>
  (signal ? `the signal "${signal}"` : "a timer") + untilText(due, now);

/** One line for the list of runs. A run's summary has only the earliest of all its times. */
export function pausedLine({ status, summary }, now) {
  const { pending = 0, waits = [], due } = summary;
  if (status !== "paused" || !(pending || waits.length)) return "";
  const deadline = waits.some((wait) => Math.abs(wait.due - due) < 0.001) ? null : due; // `due` is rounded
  const answers = pending === 1 ? "an answer" : counted(pending, "answer") + (deadline ? ", the first" : "");
  const parts = [pending && answers + untilText(deadline, now), ...waits.map((wait) => waitText(wait, now))];
  return `Paused for ${[...new Set(parts.filter(Boolean))].join("; ")}`;
}

/** The signals and timers of a paused run. Its questions have cards of their own. */
export function waitList(run) {
  const { info, now } = run.feed;
  const end = lastRunEvent(run);
  const waits = (info.status === "paused" && end.data.waits) || [];
  return h(
    "ul.waits",
    { "aria-label": "What the run waits for" },
    waits.map((wait) =>
      h("li", h("span", `Paused for ${waitText(wait, now)}`), wait.role && roleName(run, wait.role)),
    ),
  );
}

/** The `question` and `wait` events that have had no result, and that the run has not given up. */
export function openWaits(run) {
  const open = new Map();
  for (const event of run.events) {
    if (event.kind === "question" || event.kind === "wait") open.set(event.key, event);
    else if (event.kind === "answer" || event.kind === "wait_result") open.delete(event.key);
  }
  const end = lastRunEvent(run);
  if (end?.kind !== "run_finished") return [...open.values()];
  const { pending, waits = [] } = end.data;
  return [...open.values()].filter(({ kind, data }) =>
    kind === "question"
      ? pending.some(({ id }) => id === data.question.id)
      : waits.some(({ signal, due }) => signal === data.signal && due === data.due),
  );
}
