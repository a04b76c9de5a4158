// The real Node clients, against the targets of ../desk.py. Their models are scripted.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { HttpAgent } from "@ag-ui/client";
import OpenAI from "openai";

const { SERVER_URL: url, ROLECALL_API_KEY: key } = process.env;
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: key });
const said = (content) => [{ role: "user", content }];

function agentFor(name, content) {
  const agent = new HttpAgent({ url: `${url}/ag-ui/${name}`, headers: { Authorization: `Bearer ${key}` } });
  agent.addMessage({ id: "first", role: "user", content });
  return agent;
}

/** Runs an agent, and gives the events that passed the client's own checks. */
async function eventsOf(agent, parameters = {}) {
  const events = [];
  await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
  return events;
}

const answering = (agent, payload) => ({
  resume: agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })),
});
const replies = (agent) => agent.messages.filter((m) => m.role === "assistant" && m.content).map((m) => m.content);
const toolsCalled = (agent) => agent.messages.flatMap((m) => m.toolCalls ?? []).map((call) => call.function.name);

test("openai: a team answers, whole and streamed", async () => {
  assert.ok((await openai.models.list()).data.some((model) => model.id === "review"));
  const request = { model: "review", messages: said("Write.") };
  const streamed = openai.chat.completions.stream({ ...request, stream_options: { include_usage: true } });
  for (const completion of [await openai.chat.completions.create(request), await streamed.finalChatCompletion()]) {
    assert.equal(completion.choices[0].message.content, "It is good.");
    assert.ok(completion.usage.total_tokens > 0);
  }
});

test("openai: a pause is answered in the chat", async () => {
  const paused = await openai.chat.completions.create({ model: "desk", messages: said("Refund.") });
  const [, command] = paused.choices[0].message.content.match(/`(approve \S+)`/);
  const done = await openai.chat.completions.stream({ model: "desk", messages: said(command) }).finalContent();
  assert.equal(done, "Order 7 is refunded.");
});

test("openai: errors have their usual classes", async () => {
  const create = (client, model) => client.chat.completions.create({ model, messages: said("Hi") });
  await assert.rejects(create(openai, "nobody"), OpenAI.NotFoundError);
  await assert.rejects(create(openai, "broken"), { status: 500, code: "run_failed" });
  await assert.rejects(create(openai.withOptions({ apiKey: "wrong" }), "echo"), OpenAI.AuthenticationError);
});

test("ag-ui: a team's roles each have a message", async () => {
  const agent = agentFor("review", "Write.");
  assert.equal((await agent.runAgent()).result, "It is good.");
  assert.deepEqual(agent.messages.map((m) => m.name), [undefined, "Writer", "Critic"]);
});

test("ag-ui: a handoff, tool calls and an approval, and then the thread goes on", async () => {
  const agent = agentFor("desk", "Refund.");
  const events = await eventsOf(agent);
  assert.deepEqual(events.find((event) => event.name === "handoff").value, { from: "Triage", to: "Billing" });
  assert.deepEqual(agent.pendingInterrupts.map((each) => each.metadata.args), [{ order: 7 }]);
  await agent.runAgent(answering(agent, { approved: true, args: { order: 9 } }));
  assert.deepEqual(replies(agent), ["Order 9 is refunded."]);
  agent.addMessage({ id: "second", role: "user", content: "Once more." });
  await agent.runAgent();
  await agent.runAgent(answering(agent, { approved: false, reason: "Twice is too much." }));
  assert.deepEqual(toolsCalled(agent), ["transfer_to_Billing", "look_up", "refund", "look_up"]);
  assert.match(replies(agent)[1], /Twice is too much/);
});

test("ag-ui: an SOP's steps, across an approval", async () => {
  const agent = agentFor("flow", "Go.");
  const events = [...(await eventsOf(agent)), ...(await eventsOf(agent, answering(agent, true)))];
  const steps = events.filter((event) => event.type === "STEP_STARTED").map((event) => event.stepName);
  assert.deepEqual([steps, replies(agent)], [["find", "check", "tell"], ["It is settled."]]);
});

test("ag-ui: words that turn out not to be the answer are taken back", async () => {
  const agent = agentFor("chatty", "Go.");
  assert.ok((await eventsOf(agent)).some((event) => event.type === "MESSAGES_SNAPSHOT"));
  assert.deepEqual([replies(agent), toolsCalled(agent)], [["Found it."], ["look_up"]]);
});

test("ag-ui: the same run id after a broken connection repeats nothing", async () => {
  const agent = agentFor("poet", "Count.");
  const leave = { onTextMessageContentEvent: ({ event }) => void (event.delta.includes("two") && agent.abortRun()) };
  await agent.runAgent({ runId: "one" }, leave).catch(() => {});
  assert.match(replies(agent)[0], /^One/);
  writeFileSync("go", "");
  await agent.runAgent({ runId: "one" });
  assert.deepEqual([replies(agent), toolsCalled(agent)], [["One two three 四 five six."], ["look_up"]]);
});

test("ag-ui: a failure is an error event", async () => {
  const events = await eventsOf(agentFor("broken", "Go.")).catch((error) => [{ type: "RUN_ERROR", message: error.message }]);
  assert.match(events.at(-1).message, /The run failed/);
});
