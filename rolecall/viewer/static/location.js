// What is shown lives in the address, so that it can be reloaded, linked to and gone back from.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const link = (to) =>
  `#${new URLSearchParams(Object.entries(to).filter(([, value]) => value != null && value !== ""))}`;

/** Change part of the place, without a new entry in the browser's history. */
export function go(changes) {
  history.replaceState(null, "", link({ ...place(), ...changes }));
  dispatchEvent(new Event("hashchange"));
}

/** The properties of something that opens event `seq` in the inspector. */
export const pick = (seq) => ({
  "data-pick": seq,
  role: "button",
  tabindex: -1,
  onclick: () => go({ event: seq, role: null }),
});
