// Where runs come from: the server, or this very page if it was exported.

export const exported = JSON.parse(document.getElementById("exported").textContent);
const token = new URLSearchParams(location.search).get("token");

async function api(path, query, body) {
  const options = { method: body ? "POST" : "GET", headers: { "x-token": token }, body };
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The viewer does not answer. Is `rolecall view` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const fetchRuns = () => api("runs", {});
export const sendAnswer = (id, question, body) => api("answer", { id, question }, body);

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
    const version = JSON.stringify([data.next, data.info.status, data.answers, data.notice]);
    if (version === this.version) return false;
    const events = this.events.concat(withWholeTexts(data.events));
    Object.assign(this, data, { events, version, pendingInsight: null });
    return true;
  }

  explained() {
    return (this.pendingInsight ??= exported
      ? Promise.resolve(exported.insight)
      : api("insight", { id: this.id }));
  }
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
