import { emptyNote, fill, h, longList, show } from "./dom.js";
import { asText, badge, counted, duration, roleName, senderName, shorten, tint } from "./format.js";
import { stateOf, workOf } from "./model.js";
import { go, pick } from "./location.js";
import { describeEvent } from "./labels.js";

// The conversation: a lane for each role, and a row for each message.

const MOST_LANES = 20;
const TRACE_KINDS = new Set(["thought", "action", "observation", "note"]);
const OTHERS = Symbol("the lane of the roles that have none");

export function lanesView() {
  let [run, lanes, scene, chosen] = [];
  const head = h("div.lane-head");
  const search = h("input", {
    type: "search",
    placeholder: "Find in this run",
    "aria-label": "Find in this run",
    oninput: () => go({ find: search.value }),
  });
  const steps = h("input", { type: "checkbox", onchange: () => go({ trace: Number(steps.checked) }) });
  const list = longList(
    (row) => `${scene} ${row.event.seq} ${row.state} ${row.busy} ${row.event.to?.length}`,
    (row) => laneRow(run, lanes, row),
  );
  const nothing = h("div");
  const node = h(
    "div.lanes",
    h("div.lane-top", head, h("div.lane-tools", h("label", steps, " Thoughts and actions"), search)),
    list.node,
    nothing,
  );

  function update(shown, at) {
    const pane = node.parentNode;
    const following =
      run?.live &&
      shown.feed.next !== node.seen &&
      pane.scrollHeight - pane.scrollTop - pane.clientHeight < 60;
    const firstSight = !run && shown.feed.info.status === "running";
    [run, lanes, node.seen] = [shown, lanesOf(shown), shown.feed.next];
    scene = JSON.stringify([run.as, lanes]);
    steps.checked = at.trace ? at.trace === "1" : run.feed.info.kind === "role";
    if (search.value !== (at.find ?? "")) search.value = at.find ?? "";
    const width = Math.max(22, Math.min(84, Math.floor(Math.min(380, innerWidth * 0.28) / lanes.length)));
    node.style.setProperty("--lane", `${width}px`);
    node.style.setProperty("--lanes", lanes.length);
    const longest = Math.min(120, Math.max(32, ...run.roles.map(pixelsOf)));
    head.classList.toggle("slanted", longest > width);
    head.style.setProperty("--longest", `${longest}px`);
    show(head, scene, () =>
      h(
        "div",
        lanes.map((role) => laneName(run, role)),
      ),
    );
    const rows = rowsOf(run, steps.checked, search.value.toLowerCase());
    const toEnd = (following || firstSight) && at.event == null;
    const index = toEnd
      ? rows.length - 1
      : at.event !== chosen
        ? rows.findIndex((row) => row.event.seq >= at.event)
        : -1;
    chosen = at.event;
    list.update(rows, index);
    fill(
      nothing,
      !rows.length && emptyNote(search.value ? "Nothing matches." : "Nothing has been said yet."),
    );
    if (toEnd) pane.scrollTop = pane.scrollHeight;
  }

  return { node, update };
}

/** Roughly: a Chinese character is as wide as two letters. */
const pixelsOf = (name) => [...name].reduce((sum, letter) => sum + (letter > "\u2e7f" ? 13 : 7.5), 0);

function lanesOf(run) {
  if (run.roles.length < MOST_LANES) return ["", ...run.roles];
  const turns = (role) => run.usage.roles.get(role)?.turns ?? 0;
  const busiest = new Set(run.roles.toSorted((a, b) => turns(b) - turns(a)).slice(0, MOST_LANES - 2));
  return ["", ...run.roles.filter((role) => busiest.has(role)), OTHERS];
}

function laneName(run, role) {
  if (!role || role === OTHERS)
    return h("span.lane-name", { style: tint(run, role) }, h("span", role ? "Others" : "User"));
  const title = [role, run.profiles.get(role).profile].filter(Boolean).join(": ");
  return h(
    "button.lane-name",
    { style: tint(run, role), title, onclick: () => go({ role, event: null }) },
    h("span", role),
  );
}

function rowsOf(run, withTrace, query) {
  const rows = [];
  let open = [];
  for (const event of run.events) {
    const span = run.spanOf.get(event);
    if (event.kind === "turn_started") open.push(span);
    const silent =
      event.kind === "turn_started" &&
      !span.end?.data.reply &&
      !span.events.some((inner) => inner.kind === "message");
    const state = silent
      ? stateOf(run, span)
      : event.kind === "message"
        ? `${workOf(run, event)?.end?.seq} ${run.unread?.has(event)}`
        : "";
    const words = silent
      ? {
          label: "Turn",
          text: state === "done" ? "ended without a message" : state,
          tone: state === "running" ? "live" : "",
        }
      : describeEvent(event);
    if (event.kind === "step_finished" && event.data.status === "done" && !withTrace) continue;
    if (!words || (TRACE_KINDS.has(event.kind) && !withTrace && !query)) continue;
    if (query && !`${event.role} ${words.label} ${words.text}`.toLowerCase().includes(query)) continue;
    open = open.filter((turn) => turn.until.seq >= event.seq);
    rows.push({ event, words, state, busy: open.map((turn) => turn.role) });
  }
  return rows;
}

function laneRow(run, lanes, { event, words, busy }) {
  const isMessage = event.kind === "message";
  const body = isMessage ? messageCard(run, event) : eventLine(run, event, words);
  return h(
    `div.lane-row${isMessage ? "" : ".minor"}${event.private ? ".private" : ""}`,
    pick(event.seq),
    rail(run, lanes, event, busy),
    body,
  );
}

function rail(run, lanes, event, busy) {
  const laneOf = (role) => (lanes.includes(role) ? lanes.indexOf(role) : lanes.length - 1);
  const sender = event.from ?? event.role;
  const from = laneOf(sender);
  const targets = (event.to ?? [])
    .map(({ role, how }) => ({ lane: laneOf(role), how }))
    .filter(({ lane }) => lane !== from);
  const ends = [from, ...targets.map(({ lane }) => lane)];
  const [left, right] = [Math.min(...ends), Math.max(...ends)];
  return h(
    "div.rail",
    { style: tint(run, sender), "aria-hidden": "true" },
    busy.map((role) => h("i.busy", { style: { "--at": laneOf(role), ...tint(run, role) } })),
    right > left && h("i.wire", { style: { "--at": left, "--across": right - left } }),
    targets.map(({ lane, how }) =>
      h(`i.${["heard", "joining", "handed"].includes(how) ? "ring" : "arrow"}${lane < from ? ".back" : ""}`, {
        style: { "--at": lane },
      }),
    ),
    (sender || event.kind === "message") && h("i.dot", { style: { "--at": from } }),
  );
}

function audience(run, event) {
  const names = [...new Set(event.to.map((to) => to.role))];
  if (!names.length) return null;
  return h(
    "span.audience",
    "→ ",
    names.length > 3
      ? counted(names.length, "role")
      : names.map((name, index) => [index > 0 && ", ", h("bdi", name)]),
  );
}

/** `changes`, if given, is shown in place of the message's text. */
export function messageCard(run, event, changes) {
  const { message } = event.data;
  const work = workOf(run, event);
  const own = work?.end?.data.reply === message.id && work.role === event.role;
  const cause = message.cause_by !== "FinalAnswer" && !event.data.handoff && message.cause_by;
  return h(
    "div.said",
    h(
      "div.byline",
      senderName(run, event),
      audience(run, event),
      event.data.handoff ? badge("handoff", "live") : event.private && badge("private", "secret"),
      event.data.ends && badge("ends the run", "plain"),
      run.unread?.has(event) && badge("not read yet", "plain"),
      cause && h("span.cause", cause),
      h("span.aside", own && `${duration(work.seconds)} · `, `#${event.seq}`),
    ),
    changes
      ? h("p.text.changes-in", changes)
      : h("p.text.clamped", fieldLines(message) ?? shorten(message.content, 700)),
  );
}

/** A message that is the JSON of its typed content reads better as a line for each field. */
function fieldLines({ content, instruct_content: typed }) {
  if (!typed || !content.startsWith('{"')) return null;
  const text = (value) =>
    shorten(Array.isArray(value) ? value.map((item) => asText(item)).join("; ") : asText(value), 300);
  return Object.entries(typed).map(([name, value], index) => [
    index > 0 && "\n",
    h("span.muted", `${name}: `),
    text(value),
  ]);
}

export function eventLine(run, event, { label, text, tone }, changes) {
  return h(
    `div.line${tone && `.${tone}`}`,
    event.role && roleName(run, event.role),
    h("span.label", label),
    h(
      `${event.kind === "action" ? "code" : "span"}.gist${changes ? ".changes-in" : ""}`,
      changes ?? shorten(text, 300),
    ),
    h("span.aside", `#${event.seq}`),
  );
}
