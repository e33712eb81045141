// One row of weights, drawn over the values that its groups can store.

const HEIGHT = 100; // of the drawing, in which a weight is 1 wide

const mark = (name, attributes, ...children) =>
  dress(
    document.createElementNS("http://www.w3.org/2000/svg", name),
    attributes,
    children,
  );
const path = (kind, steps) => mark("path", { class: kind, d: steps.join("") });

const short = (x) => (x < 0.01 ? x.toExponential(1) : x.toPrecision(2));

/** The axis spans the `plain` row, so that it stands still; an outlier leaves it. */
function rowPicture(groups, plain, { type, symmetric }) {
  const [low, high] = [Math.min(0, ...plain), Math.max(0, ...plain)];
  const y = (value) =>
    clamp(HEIGHT * (0.08 + (0.84 * (high - value)) / (high - low)), -5, HEIGHT + 5);
  const weights = weightsOf(groups);
  const levels = groups.flatMap((group) =>
    type.grid
      .map((stored) => y(valueOf(stored, group)))
      .filter((level) => level >= 0 && level <= HEIGHT)
      .map((level) => `M${group.start} ${level}h${group.weights.length}`),
  );
  const drawing = mark(
    "svg",
    {
      viewBox: `0 0 ${plain.length} ${HEIGHT}`,
      preserveAspectRatio: "none",
      "aria-hidden": true,
    },
    mark("rect", { class: "cursor", width: 1, height: HEIGHT }),
    path("levels", levels),
    path(
      "borders",
      groups.slice(1).map(({ start }) => `M${start} 0v${HEIGHT}`),
    ),
    path(
      "errors",
      weights.map(({ x, back }, n) => `M${n + 0.5} ${y(x)}V${y(back)}`),
    ),
    path(
      "dots",
      weights.map(({ x }, n) => `M${n + 0.5} ${y(x)}h0`),
    ),
  );
  const outliers = weights.flatMap(({ x }, n) =>
    x <= high
      ? []
      : element(
          "div",
          { class: "outlier", style: `left: ${(100 * (n + 0.5)) / plain.length}%` },
          `\u2191 ${x}`,
        ),
  );
  const scales = groups.map(({ scale, zeroPoint, weights: { length } }) =>
    element(
      "div",
      { style: `flex: ${length}` },
      length < 8 ? [] : [box("scale", short(scale)), symmetric ? "" : `z ${zeroPoint}`],
    ),
  );
  return [box("plot", drawing, outliers), box("scales", scales)];
}

const weightsLegend = () =>
  element(
    "p",
    { class: "faint" },
    "A dot is a weight, the grey lines are the values that its group can store, and an orange ",
    "stroke is the error. Below each group stand its scale and any zero point, z.",
  );
