import { dueOf, hasPassed } from "./waits.js";

// Where runs come from: the server, or this very page if it was exported.

export const exported = JSON.parse(document.getElementById("exported").textContent);
export const chatNames = JSON.parse(document.getElementById("chats").textContent);
const token = new URLSearchParams(location.search).get("token");

/** With `body` it is a POST. An error that the server explained has its `status`. */
async function api(path, query, body) {
  const options = {
    method: body ? "POST" : "GET",
    headers: { "x-token": token },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The viewer does not answer. Is its command still running?");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

/** Have the screen ask the server now, and not only after its pause. */
export const refreshSoon = () => dispatchEvent(new Event("refresh"));

export const searchRuns = (query) => api("search", query);
export const fetchSentBody = (id, seq) => api("sent", { id, seq });
export const sendAnswer = (id, question, answer) =>
  api("answer", { id, question }, answer).finally(refreshSoon);
export const resumeRun = (id, limits) => api("resume", { id }, { limits }).finally(refreshSoon);
export const forkRun = (id, fork) => api("fork", { id }, fork);
export const cancelRun = (id) => api("cancel", { id }, {});
export const fetchChats = (name) => api("chats", { name });
export const fetchTurns = (name, session, limit) => api("turns", { name, session, limit });
export const fetchDrafts = (id, version) => api("drafts", { id, version });
export const say = (name, session, message) => api("say", { name, session }, message);

/** One run's events so far. */
export class Feed {
  events = [];
  next = 0;

  constructor(id) {
    this.id = id;
  }

  /** Fetch what is new, and say whether there was anything. */
  async refresh() {
    await this.pendingInsight?.catch(() => {}); // or a busy run would ask for the next before this one came
    const data = exported ?? (await api("run", { id: this.id, start: this.next }));
    if (this.info && this.info.started !== data.info.started) location.reload(); // a new run has this id
    const { next, info, answers, notice, can_resume: canResume, now } = data;
    const overdue = this.events.concat(data.events).filter((event) => hasPassed(dueOf(event), now)).length;
    const version = JSON.stringify([next, info.status, answers, notice, canResume, overdue]);
    if (version === this.version) return false;
    const events = this.events.concat(withWholeTexts(data.events).map(withExactNumbers));
    Object.assign(this, data, { events, version, pendingInsight: null });
    return true;
  }

  explained() {
    return (this.pendingInsight ??= exported
      ? Promise.resolve(exported.insight)
      : api("insight", { id: this.id }));
  }
}

/** Numbers such as 1.0 and 2⁶⁰ come with their digits, which `JSON.stringify` then writes as they are. */
function withExactNumbers(event) {
  for (const [path, digits] of JSON.rawJSON ? (event.numbers ?? []) : []) {
    const holder = path.slice(0, -1).reduce((value, step) => value[step], event.data);
    holder[path.at(-1)] = JSON.rawJSON(digits);
  }
  return event;
}

/** A long prompt arrives as what it adds to the start that it shares with the one before. */
function withWholeTexts(events) {
  const latest = new Map();
  for (const event of events) {
    for (const message of event.kind === "model_call" ? event.data.messages : []) {
      if (message._shared === undefined) continue;
      const place = `${event.role}\n${message.role}`;
      message.content = (latest.get(place) ?? "").slice(0, message._shared) + message.content;
      latest.set(place, message.content);
      delete message._shared;
    }
  }
  return events;
}
