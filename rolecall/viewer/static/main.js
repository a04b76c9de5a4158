import { chatScreen } from "./chat.js";
import { compareScreen } from "./compare.js";
import { emptyNote, fill, h } from "./dom.js";
import { go, link, place } from "./location.js";
import { runScreen } from "./run.js";
import { runsScreen } from "./runs.js";
import { chatNames, exported } from "./source.js";

// Chooses the screen, keeps it fresh, and takes the keys.

const [stage, trouble] = ["screen", "trouble"].map((id) => document.getElementById(id));
let active = {};

function route() {
  const at = place();
  const name = exported ? "" : JSON.stringify([at.run, at.versus, at.chat]);
  if (active.name === name) return draw();
  document.title = "rolecall";
  active = { name, ...screenFor(at)(at) };
  fill(stage, emptyNote("Loading…"));
  follow(active);
}

function screenFor(at) {
  if (exported) return runScreen;
  if (at.run) return at.versus ? compareScreen : runScreen;
  return at.chat ? chatScreen : runsScreen;
}

function draw() {
  if (!active.node.isConnected) return;
  const { pick, focus } = document.activeElement.dataset;
  active.update(place());
  if (document.activeElement !== document.body) return;
  const again = (item) => (pick ? item.dataset.pick === pick : item.dataset.focus === focus);
  if (pick || focus)
    (
      [...stage.querySelectorAll("[data-pick], [data-focus]")].find(again) ??
      stage.querySelector(".panel button")
    )?.focus({ preventScroll: true });
}

async function follow(mine) {
  do {
    const hurried = new Promise((hurry) => (mine.hurry = hurry));
    try {
      const changed = (!document.hidden || !mine.node.isConnected) && (await mine.refresh());
      if (mine !== active) return;
      if (!mine.node.isConnected) fill(stage, mine.node);
      if (changed) draw();
      trouble.hidden = true;
    } catch (error) {
      if (mine !== active) return;
      if (!mine.node.isConnected) fill(stage);
      fill(trouble, error.message).hidden = false;
    }
    const pause = trouble.hidden && !document.hidden ? mine.pause() : Math.max(mine.pause(), 500);
    await Promise.race([hurried, new Promise((wake) => setTimeout(wake, pause))]);
  } while (mine === active && !exported);
}

function move(by) {
  const items = [...stage.querySelectorAll("[data-pick]")];
  const here =
    document.activeElement.closest("[data-pick]") ?? stage.querySelector("[data-pick][aria-current]");
  const next = items[here ? items.indexOf(here) + by : 0];
  next?.focus();
  if (next && place().event != null) next.click();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("input, textarea, select")) return key === "Escape" && target.blur();
  const onItem = target.matches("[data-pick]");
  const actions = {
    j: () => move(1),
    k: () => move(-1),
    "/": () => stage.querySelector("input[type=search]")?.focus(),
    Escape: () => go({ event: null, role: null }),
    ...(onItem && {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      Enter: () => target.click(),
      " ": () => target.click(),
    }),
  };
  const action = /^\d$/.test(key) ? () => stage.querySelector(`[data-key="${key}"]`)?.click() : actions[key];
  if (!action) return;
  event.preventDefault();
  action();
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

const hint = (keys, text) =>
  h(
    "span",
    keys.map((key) => h("kbd", key)),
    ` ${text}`,
  );
fill(
  document.getElementById("top"),
  h("span.brand", "rolecall"),
  exported ? h("span.muted", "Exported run") : h("a", { href: "#" }, "All runs"),
  h(
    "nav.chat-links",
    { "aria-label": "Chats" },
    chatNames.map((name) => h("a", { href: link({ chat: name }) }, `Chat with ${name}`)),
  ),
  h("span.grow"),
  h(
    "span.hints",
    hint(["j", "k"], "move"),
    hint(["Enter"], "open"),
    hint(["1–5"], "views"),
    hint(["/"], "find"),
  ),
  h("button.quiet", { onclick: switchTheme, "aria-label": "Switch between light and dark" }, h("i.theme")),
);
addEventListener("hashchange", route);
addEventListener("refresh", () => active.hurry());
addEventListener("keydown", onKey);
route();
