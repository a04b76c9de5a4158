import { isUnder, parentKey } from "./model.js";
import { linkUndos, undoneCount } from "./plan_undos.js";
import { openWaits } from "./waits.js";

// From a run's events to its plans and SOPs, and the state of each step.

const ITEM_STEP = /^(.*)\[\d+\]$/; // as in `send[2]`

/** Each plan or SOP as a list of versions. A version has its `graph` event, and its `steps` by id. */
export function plansOf(run) {
  const [plans, byPlace, byTeam] = [[], new Map(), new Map()];

  // The nearest graph around an event. A team's plan is made in one turn and carried out in others.
  function owner(name, event) {
    for (let place = stepKeyOf(event); place;) {
      place = parentKey(place);
      const around = byPlace.get(`${name}\n${place}`);
      const teams = (name === "plan" && byTeam.get(place)) || [];
      const found =
        around ?? teams.findLast((plan) => plan[0].event.data.plan === event.data.plan) ?? teams.at(-1);
      if (found) return found;
    }
  }

  function begin(event) {
    const [versions, place] = [[], parentKey(event.key)];
    plans.push(versions);
    byPlace.set(`${event.data.name}\n${place}`, versions);
    if (event.data.source === "plan")
      byTeam.set(parentKey(place), [...(byTeam.get(parentKey(place)) ?? []), versions]);
    return versions;
  }

  for (const event of run.events) {
    const { kind, data } = event;
    if (kind === "graph") {
      const versions = (data.version && owner(data.name, event)) || begin(event);
      versions.push(planVersion(event, versions.at(-1)));
    } else if (data.graph && data.step) {
      const version = owner(data.graph, event)?.at(-1);
      if (!version) continue;
      addIfUnlisted(version, event);
      addStepEvent(version.steps, event);
    } else if (kind === "version" && data.is_new) {
      const isHere = ([sop]) =>
        sop.event.data.source === "sop" && parentKey(sop.event.key) === parentKey(event.key);
      plans.findLast(isHere)?.[0].laterChanges.push(data.label);
    } else if (kind === "cut_short") {
      markOldLoop(plans, event);
    }
  }
  linkUndos(run, plans.flat());
  return plans;
}

/** An error lies inside its step, and the other events have the step's own key. */
const stepKeyOf = (event) => (event.kind === "error" ? parentKey(event.key) : event.key);

/** What was done in the version `before` stands. */
function planVersion(event, before) {
  const steps = new Map([...(before?.steps ?? [])].filter(([, step]) => step.last?.data.status === "done"));
  for (const outline of event.data.steps) {
    if (!steps.has(outline.id))
      steps.set(outline.id, { ...outline, needs: outline.needs ?? [], itemEvents: new Map() });
  }
  if (before) before.isReplaced = true;
  return { event, before, steps, notes: [], laterChanges: [] };
}

/** A run lists an SOP's steps once, so the list lacks a step that the SOP gained while the run was stopped. */
function addIfUnlisted({ event: graph, steps }, event) {
  const id = event.data.step;
  if (graph.data.source === "sop" && !steps.has(id) && parentKey(stepKeyOf(event)) === parentKey(graph.key))
    steps.set(id, { id, needs: [], itemEvents: new Map(), isUnlisted: true });
}

/** A step keeps its `last` event, and the last of each of its items in the same pass. */
function addStepEvent(steps, event) {
  const { step: id, loop, passes, items } = event.data;
  const step = steps.get(id) ?? steps.get(ITEM_STEP.exec(id)?.[1]);
  if (!step) return;
  const isItem = step.id !== id;
  const isNewPass = !isItem && step.last && stepKeyOf(step.last) !== stepKeyOf(event);
  if (isNewPass) Object.assign(step, { itemEvents: new Map(), counts: null });
  if (items != null) step.counts = event.data;
  if (isItem) {
    step.itemEvents.set(id, event);
    return;
  }
  Object.assign(step, { last: event, isSentBack: false });
  if (event.kind === "step_started") step.timesRun = (step.timesRun ?? 0) + 1;
  if (loop) step.loop = { end: loop, passes };
  for (const repeated of loop === "again" ? (step.repeat?.steps ?? []) : []) {
    steps.get(repeated).isSentBack = true;
    if (repeated !== id) steps.get(repeated).loop = null; // a loop inside this one starts afresh
  }
}

/** An older run tells of a loop that ran out only in words, at the outermost SOP. */
function markOldLoop(plans, cut) {
  const id = /^The loop at step "([^"]+)" ran out/.exec(cut.data.text ?? "")?.[1];
  if (!id) return;
  const place = parentKey(parentKey(cut.key));
  const inside = plans
    .map(([first]) => first)
    .filter((sop) => isUnder(sop.event.key, place) && lacksDetail(sop));
  const withThatStep = inside.filter((sop) => sop.steps.has(id));
  inside[0]?.notes.push(cut.data.text);
  if (withThatStep.length === 1) withThatStep[0].steps.get(id).loop = { end: "ran_out" };
}

/** Whether it is an SOP whose conditions and loops were not recorded. */
export const lacksDetail = ({ event }) => event.data.source === "sop" && !event.data.steps[0]?.kind;

/** A step's state, in the words of its badge. */
export function stepState(run, version, step) {
  const { last } = step;
  const isOver = version.isReplaced || !run.live;
  if (!last && wasRemoved(version, step)) return "removed";
  if (!last) return run.as ? "not seen" : isOver ? "not run" : "waiting";
  if (step.isSentBack) return "sent back";
  if (last.kind !== "step_finished") return openStepState(run, step);
  if (last.data.status === "failed" && ranOutOfTime(run, step)) return "timed out";
  if (last.data.status !== "done") return last.data.status;
  if (step.undos?.length && undoneCount(step) === step.undos.length) return "undone";
  if (step.loop?.end === "ran_out") return "ran out";
  return itemCounts(run, step)?.total === 0 ? "no items" : "done";
}

/** After a change to the SOP, the run went past it. */
const wasRemoved = ({ laterChanges, steps }, { id }) =>
  laterChanges.length > 0 && [...steps.values()].some((other) => other.last && other.needs.includes(id));

/** Whether the step is an approval or a wait whose last try passed its deadline. */
function ranOutOfTime(run, { kind, for_each: list, last }) {
  if (list || !["approve", "wait"].includes(kind)) return false;
  const isResult = (event) => ["answer", "wait_result"].includes(event.kind) && isUnder(event.key, last.key);
  return Boolean(run.events.findLast(isResult)?.data.timed_out);
}

/** The questions, signals and timers that an unfinished step still waits for. */
export function waitsIn(run, { last }) {
  if (!last || last.kind === "step_finished") return [];
  return openWaits(run).filter((event) => isUnder(event.key, stepKeyOf(last)));
}

function openStepState(run, step) {
  const { last } = step;
  const key = stepKeyOf(last);
  const resumed = run.events.find((event) => event.kind === "run_resumed" && event.seq > last.seq);
  const wentOn = resumed && run.events.some((event) => event.seq > resumed.seq && isUnder(event.key, key));
  if (last.kind === "error" && !wentOn) return "failed";
  if (stepSpan(run, last)?.abandoned) return "cut off";
  const waits = waitsIn(run, step);
  if (waits.some(({ kind }) => kind === "question")) return "needs answer";
  if (waits.length) return waits.some(({ data }) => data.signal) ? "needs signal" : "sleeping";
  return run.live ? "running" : "unfinished";
}

/** The span that a step's event belongs to. One that never started has none. */
export function stepSpan(run, event) {
  const span = run.spanOf.get(event) ?? run.inside.get(event);
  return span?.key === stepKeyOf(event) ? span : null;
}

/** The items of a `for_each` step's latest pass, or null. `total` is undefined where the run does not tell. */
export function itemCounts(run, step) {
  const events = [...step.itemEvents.values()];
  const recorded = step.counts;
  const isDone = step.last?.data.status === "done";
  // An older run has no count. There, a step that gave an empty list with nothing inside it had no items.
  const gaveNothing = isDone && step.last.data.text === "[]" && !step.kind && !run.as;
  const wasEmpty = gaveNothing && stepSpan(run, step.last)?.events.every(({ kind }) => kind === "rejoined");
  if (!recorded && !events.length && !wasEmpty) return null;
  const done = events.filter((event) => event.data.status === "done").length;
  return {
    total: recorded?.items ?? (isDone ? events.length : undefined),
    leftOut: recorded?.left_out ?? 0,
    done: isDone ? (recorded?.items ?? done) : done,
    failed: events.filter((event) => event.kind === "error" || event.data.status === "failed").length,
  };
}
