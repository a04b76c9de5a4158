import { describeEvent } from "./labels.js";
import { nest, usageOf } from "./model.js";

// "See as" and "Up to". Each makes a smaller run, which the views draw as they draw the whole.

/** The run up to event `moment`, and with `role`, only what that role did or was given. */
export function narrowed(whole, role, moment) {
  const run = role ? seenBy(whole, role) : whole;
  if (moment == null) return run;
  const events = run.events.filter((event) => event.seq <= moment);
  const live = run.live || events.length < run.events.length;
  return withEvents({ ...run, live }, events, role ? realSeq(run, moment) : moment);
}

/** The number in the whole run of the moment at which `run` had its event `seq`. */
export const realSeq = (run, seq) =>
  run.as ? (run.events.findLast((event) => event.seq <= seq)?.knownAt ?? 0) : seq;

/** How to show the whole run's moment `real` as `role`: the `at` of the address. */
export const momentFor = (whole, role, real) =>
  role ? seenBy(whole, role).events.filter((event) => event.knownAt <= real).length : real;

/** `lastSeq` bounds the usage, which also counts the events that a resume set aside. */
function withEvents(run, events, lastSeq = Infinity) {
  const counts = (event) => event.seq <= lastSeq && (!run.as || event.role === run.as);
  const part = { ...run, ...nest(events), isPart: true, usage: usageOf(run.feed.events.filter(counts)) };
  if (run.as) {
    part.usage.seconds = events.at(-1)?.clock ?? 0;
    part.unread = unreadBy(part, run.as);
    Object.assign(part, rolesMet(run.whole, run.as, events));
  }
  return part;
}

/**
 * The run as one role lived it. Its events are copies, numbered from 1 and timed by a clock that runs only
 * while the role is at work, since a gap in numbers or times would tell how much the others did meanwhile.
 */
function seenBy(whole, role) {
  let [clock, lastOwn] = [0, null];
  const events = knownEvents(whole, role).map(({ event, knownAt }, index) => {
    if (event.role === role) {
      if (lastOwn && isInOwnWork(whole, event)) clock += Math.max(0, event.clock - lastOwn.clock);
      lastOwn = event;
    }
    const copy = { ...event, seq: index + 1, clock, origin: event, knownAt };
    return event.kind === "message" ? { ...copy, ...messageAsKnown(whole, role, event) } : copy;
  });
  return withEvents({ ...whole, whole, as: role }, events);
}

/** The role, and by name alone those that it has heard from or spoken to. */
function rolesMet(whole, role, events) {
  const met = new Set(events.flatMap(({ from, to }) => [from, ...(to ?? []).map((one) => one.role)]));
  const roles = whole.roles.filter((name) => name === role || met.has(name));
  const profiles = new Map(roles.map((name) => [name, name === role ? whole.profiles.get(name) : { name }]));
  return { roles, profiles };
}

/** What the role did or was given, in the order in which it came to know it. */
function knownEvents(whole, role) {
  const calls = whole.events.filter((event) => event.kind === "model_call" && event.role === role);
  const asked = new Set();
  const known = [];
  for (const event of whole.events) {
    if (event.kind === "message" && event.from !== role) {
      // A step may need another only for the order, so what counts there is whether a prompt held the text.
      const given = event.to.find(
        (to) => to.role === role && (to.how !== "needed" || isQuoted(event, calls)),
      );
      if (given) known.push({ event, knownAt: given.at ?? event.seq });
    } else if (event.kind === "question" || event.kind === "wait") {
      // One that is open is recorded again at each resume, also at those that concern another role.
      const id = event.data.question?.id ?? event.key;
      if (event.role === role && !asked.has(id)) known.push({ event, knownAt: event.seq });
      asked.add(id);
    } else if (event.kind === "message" || (event.role === role && isShown(whole, event))) {
      known.push({ event, knownAt: event.seq });
    }
  }
  return known.sort((a, b) => a.knownAt - b.knownAt);
}

/** Not bookkeeping, and not the end of a step that never started, of which its role heard nothing. */
const isShown = (whole, event) =>
  whole.spanOf.has(event) || (event.kind !== "step_finished" && describeEvent(event) !== null);

function isQuoted({ seq, data }, calls) {
  const holdsIt = ({ content }) => content?.includes?.(data.message.content);
  return calls.some((call) => call.seq > seq && call.data.messages.some(holdsIt));
}

/** Whether one of its role's turns or steps was under way before this event. */
function isInOwnWork(whole, event) {
  for (let span = whole.spanOf.get(event) ?? whole.inside.get(event); span; span = span.parent) {
    if (span.role === event.role && span.start !== event) return true;
  }
  return false;
}

/** A role knows that a message reached it, and whom it named in its own. It does not know who else listened. */
function messageAsKnown(whole, role, { from, to, data }) {
  const { message, handoff } = data;
  if (from === role) {
    const named = ({ role: other, how }) =>
      message.send_to?.includes(other) || how === "asked" || (data.stage && how !== "needed");
    const addressed = to.filter(named).map((one) => ({ role: one.role, how: "addressed" }));
    return { to: addressed, data: { message, handoff } };
  }
  const { watch, watch_all: watchAll, listen } = whole.profiles.get(role);
  const cause = [watch, watchAll, listen].flat().includes(message.cause_by) ? message.cause_by : "";
  return {
    to: to.filter((one) => one.role === role),
    data: {
      message: { ...message, cause_by: cause },
      handoff,
      woke: data.woke?.filter((one) => one === role),
    },
  };
}

/** The messages that wait in a role's inbox. What comes back inside its own turn is read at once. */
function unreadBy(part, role) {
  const turns = part.events.filter((event) => event.kind === "turn_started");
  const read = new Set(turns.flatMap((turn) => turn.data.news));
  const lastTurn = turns.at(-1)?.seq ?? -1;
  const waits = (event) =>
    event.data.woke?.includes(role) ? !read.has(event.data.message.id) : event.seq > lastTurn;
  return new Set(
    part.events.filter(
      (event) => event.kind === "message" && event.from !== role && !part.inside.get(event) && waits(event),
    ),
  );
}
