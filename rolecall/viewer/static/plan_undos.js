import { parentKey } from "./model.js";

// A failed SOP's undos are a graph of their own. This finds the steps that they take back.

const ITEM_AND_PASS = /(\[\d+\])?(#\d+)?$/; // as in `seats[1]#2`

export const isUndoing = (version) => "undoes" in version.event.data;

/** The place of an SOP, also for the graph of its undos, which lies directly inside that. */
export function placeOf(version) {
  const place = parentKey(version.event.key);
  return isUndoing(version) ? parentKey(place) : place;
}

/** Gives each step its `undos`: the steps of an undo graph, one for each of its items and passes. */
export function linkUndos(run, versions) {
  const undoings = new Map(versions.filter(isUndoing).map((version) => [placeOf(version), version]));
  if (!undoings.size) return;
  const starts = new Map(
    run.spans.filter(({ type }) => type === "step").map((span) => [span.key, span.start]),
  );

  // A nested SOP leaves its undos to an SOP around it, as `stay/room`, unless it fails itself.
  function undosOf(place, path) {
    const listed = [...(undoings.get(place)?.steps.values() ?? [])];
    const found = listed.filter(({ id }) => id.replace(ITEM_AND_PASS, "") === path);
    const around = starts.get(parentKey(place));
    if (found.length || !around) return found;
    const stepKey = "items" in around.data ? parentKey(around.key) : around.key; // an item lies inside its step
    return undosOf(parentKey(stepKey), `${around.data.step}/${path}`);
  }

  for (const version of versions) {
    for (const step of version.steps.values()) if (step.undo) step.undos = undosOf(placeOf(version), step.id);
  }
}

export const undoneCount = ({ undos = [] }) =>
  undos.filter(({ last }) => last?.data.status === "done").length;
