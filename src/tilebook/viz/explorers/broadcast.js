// The mask and the strategy of an operand that broadcasts, as in core/broadcast.py.

function inWords(axes) {
  if (!axes.length) return "no axis";
  return `${axes.length > 1 ? "axes" : "axis"} ${axes.join(", ")}`;
}

const longAxes = (shape) => [...shape.keys()].filter((axis) => shape[axis] !== 1);

/** `rhs` has the layout's rank. Of the rules, only the last one matched. */
function explainBroadcast(layout, rhs) {
  const mask = rhs.reduce((bits, size, axis) => bits | ((size === 1) << axis), 0);
  const all = [...tryEach(layout, longAxes(rhs))];
  const rules = all.slice(0, all.findIndex(({ matched }) => matched) + 1);
  return { strategy: rules.at(-1).strategy, mask, rules };
}

const rule = (strategy, matched, reason) => ({ strategy, matched, reason });
const hasBlocks = ({ digits }) => digits.some(({ inner }) => inner);

function* tryEach(layout, varying) {
  const rank = layout.shape.length;
  const last = Math.max(rank - 1, 0);
  const long = longAxes(layout.shape);
  const channels = rank > 1 ? [1] : [];
  const blocked = hasBlocks(layout) ? "needs a destination without blocks" : "";
  const varies = inWords(varying);

  function attempt(strategy, axes, obstacle = "") {
    if (!obstacle && inWords(axes) !== varies) {
      obstacle = `needs it to vary along ${inWords(axes)}, not ${varies}`;
    }
    return rule(strategy, !obstacle, obstacle || `the operand varies along ${varies}`);
  }

  yield attempt("scalar", []);
  yield attempt("no_broadcast", long);
  yield attempt("per_mb_w", last ? [0, last] : [0]);
  if (varies === inWords(channels)) yield* perChannel(layout);
  yield attempt("per_oc", channels);
  yield attempt("per_oc_spatial", channels);
  yield attempt("per_w", [last]);
  yield attempt(
    "per_mb_spatial",
    long.filter((axis) => axis !== 1),
  );
  yield attempt("per_mb", [0], blocked);
  yield attempt(
    "batch",
    long.filter((axis) => axis !== 0),
    blocked,
  );
  yield attempt("spatial", [0, ...channels], blocked);
  const depth = long.filter((axis) => axis === 1 || axis === 2);
  yield attempt("per_oc_d", depth, rank === 4 ? "" : "needs 4 axes");
  yield attempt("shared_axes", varying);
}

/** One value a channel has two strategies, and the strides decide between them. */
function* perChannel(layout) {
  const [batch = 0, channel = 0, row = 0] = layout.strides;
  const outside = layout.shape.length > 2 ? channel >= row : channel !== 1;
  const reason = "one value a channel, and ";
  if (!hasBlocks(layout) && batch >= channel && outside) {
    const obstacle = "leaves channels that are planes in memory to per_oc_spatial";
    yield rule("per_oc", false, obstacle);
    yield rule(
      "per_oc_spatial",
      true,
      reason + "each channel is a plane of its own in memory",
    );
  } else {
    yield rule(
      "per_oc",
      true,
      reason + "memory does not run batch first, then whole channels",
    );
  }
}

/** The strides of a row-major operand, with 0 wherever it is shared. */
const maskedStrides = (rhs) =>
  rowMajorStrides(rhs).map((stride, axis) => (rhs[axis] === 1 ? 0 : stride));

/** Which of the operand's values an element of the result receives. */
const pickOf = (rhs, index) =>
  ravel(
    index.map((i, axis) => (rhs[axis] === 1 ? 0 : i)),
    rhs,
  );
