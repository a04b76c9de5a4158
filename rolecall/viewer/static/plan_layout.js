// Where the boxes of a plan or SOP go, and the paths between them.

const PLAN_BOX = { width: 248, across: 32, down: 40 };
const LOOP_LANE = 10; // from a box to the path of a loop around it, and between two such paths

/** `boxes` has each step's place by id. `edges` and `loops` have paths for SVG. */
export function planLayout(steps, heightOf) {
  const ids = new Set(steps.map((step) => step.id));
  // A step outside a loop waits for the loop's end, whichever of its steps it needs.
  const needsOf = (step) => [...step.needs, ...(step.waits_for ?? [])].filter((id) => ids.has(id));
  const rows = planRows(steps, needsOf);
  const boxes = placedBoxes(rows, needsOf, heightOf);
  const all = [...boxes.values()];
  const loops = loopPaths(steps, boxes);
  const rightEdges = [...all.map((box) => box.x + box.width), ...loops.map((loop) => loop.lane)];
  return {
    boxes,
    edges: directNeeds(rows, needsOf).map(([from, to]) => needPath(boxes.get(from), boxes.get(to))),
    loops,
    width: Math.max(...rightEdges),
    height: all.at(-1).rowEnd,
  };
}

/** Each step goes in the row below all that it needs. */
function planRows(steps, needsOf) {
  const [byId, depths] = [new Map(steps.map((step) => [step.id, step])), new Map()];
  const depth = (step) => {
    if (!depths.has(step)) {
      depths.set(step, 0); // so that a cycle would end
      depths.set(step, Math.max(0, ...needsOf(step).map((id) => depth(byId.get(id)) + 1)));
    }
    return depths.get(step);
  };
  return [...Map.groupBy(steps, depth)].sort(([a], [b]) => a - b).map(([, row]) => row);
}

/** Rows are centred, and in each the steps stand near those that they need. */
function placedBoxes(rows, needsOf, heightOf) {
  const { width, across, down } = PLAN_BOX;
  const [boxes, widest] = [new Map(), Math.max(...rows.map((row) => row.length))];
  const pull = (step) =>
    needsOf(step).reduce((sum, id, _, all) => sum + (boxes.get(id)?.x ?? 0) / all.length, 0);
  let y = 0;
  for (const row of rows) {
    const rowEnd = y + Math.max(...row.map(heightOf));
    row.sort((a, b) => pull(a) - pull(b));
    row.forEach((step, index) => {
      const x = (index + (widest - row.length) / 2) * (width + across);
      boxes.set(step.id, { x, y, width, height: heightOf(step), rowEnd });
    });
    y = rowEnd + down;
  }
  return boxes;
}

/** Pairs of ids. An edge that a longer path implies would only tangle the drawing. */
function directNeeds(rows, needsOf) {
  const above = new Map();
  return rows.flat().flatMap((step) => {
    const implied = new Set(needsOf(step).flatMap((id) => [...(above.get(id) ?? [])]));
    above.set(step.id, new Set([...implied, ...needsOf(step)]));
    return needsOf(step)
      .filter((id) => !implied.has(id))
      .map((id) => [id, step.id]);
  });
}

const PLAN_ARROW = "m-4 -6 l4 6 l4 -6"; // pointing down, at the end of a path

function needPath(from, to) {
  const { width, across, down } = PLAN_BOX;
  const [x1, y1, x2, y2] = [from.x + width / 2, from.rowEnd, to.x + width / 2, to.y - 2];
  const half = down / 2;
  // An edge that skips a row goes down the gap beside the boxes there.
  const gap = x1 + ((x2 < x1 ? -1 : 1) * (width + across)) / 2;
  const route =
    y2 - y1 > down
      ? `C${x1} ${y1 + half} ${gap} ${y1} ${gap} ${y1 + down} V${y2 - down} C${gap} ${y2} ${x2} ${y2 - half - 8} ${x2} ${y2}`
      : `C${x1} ${y1 + half} ${x2} ${y2 - half - 6} ${x2} ${y2}`;
  return `M${x1} ${from.y + from.height} V${y1} ${route} ${PLAN_ARROW}`;
}

/** A loop leaves its last step at the bottom, goes up a free lane on the right, and enters its first at the top. */
function loopPaths(steps, boxes) {
  const innerFirst = steps
    .filter((step) => step.repeat)
    .sort((a, b) => a.repeat.steps.length - b.repeat.steps.length);
  const loops = [];
  for (const step of innerFirst) {
    const [from, to] = [boxes.get(step.id), boxes.get(step.repeat.back_to)];
    const beside = [...boxes.values()].filter((box) => box.y >= to.y && box.y <= from.y);
    const sharesRows = (loop) => loop.to.y <= from.y && loop.from.y >= to.y;
    const isTaken = (x) =>
      beside.some((box) => x > box.x - LOOP_LANE && x < box.x + box.width + LOOP_LANE) ||
      loops.some((loop) => sharesRows(loop) && Math.abs(loop.lane - x) < LOOP_LANE);
    let lane = Math.max(...step.repeat.steps.map((id) => boxes.get(id).x + PLAN_BOX.width)) + LOOP_LANE;
    while (isTaken(lane)) lane += LOOP_LANE;
    // Loops that return to one row come in one above the other, the outer ones highest.
    const inner = Math.min(3, loops.filter((loop) => loop.to.y === to.y).length);
    const [exit, entry] = [from.x + from.width - 24, to.x + to.width - 24 - inner * 16];
    const [below, over] = [from.rowEnd + LOOP_LANE, to.y - 14 - inner * 5];
    const path = `M${exit} ${from.y + from.height} V${below} H${lane} V${over} H${entry} V${to.y - 2} ${PLAN_ARROW}`;
    loops.push({ step, from, to, lane, path });
  }
  return loops;
}
