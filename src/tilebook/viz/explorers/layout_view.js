// The layout explorer.

const EXAMPLES = [
  ["nchw", "1x11x2x3"],
  ["nhwc", "1x11x2x3"],
  ["nChw8c", "1x11x2x3"],
  ["ba", "6x10"],
  ["AB4a4b", "6x10"],
  ["BA4a8b2a", "8x14"],
  ["OIhw16i16o", "64x3x7x7"],
];

function draw(settings) {
  const form = layoutForm(settings, (layout) => drawLayout(layout, settings.hues));
  const examples = chips(
    "Examples",
    EXAMPLES.map(([tag, shape]) => form.example(tag, shape)),
  );
  return [box("controls", form.fields, examples), form.alert, form.result];
}

function drawLayout(layout, hues) {
  const { shape, names, span } = layout;
  const alert = element("p", { role: "alert" });
  const status = element("p", { role: "status" });
  const sum = box("sum");
  let colourAxis = shape.length > 2 ? 1 : 0;
  let typing = null; // the field whose text must be left as the reader has it

  const view = twinView(layout, {
    hues,
    titles: ["Offsets by index", "Memory"],
    paint: (index) => ({
      label: offsetOf(layout, index),
      colour: index[colourAxis] ?? 0,
    }),
    onselect(index, offset) {
      if (typing !== indexInput) indexInput.value = index.join(", ") || "()";
      if (typing !== offsetInput) offsetInput.value = offset;
      fill(alert);
      fill(status, describe(layout, index, offset));
      fill(sum, sumTable(layout, index));
    },
  });

  const jump =
    (read) =>
    ({ target }) => {
      typing = target;
      attempting(alert, () => view.select(read(layout, target.value)));
      typing = null;
    };
  const indexInput = textInput("", jump(typedIndex));
  const offsetInput = textInput("", jump(typedOffset));
  const colours = radios(
    "Colour by axis",
    [...[...names].entries()],
    colourAxis,
    (axis) => {
      colourAxis = axis;
      view.redraw();
    },
  );

  // Begin at an element whose digits are not all 0.
  view.select(
    offsetOf(
      layout,
      shape.map((size) => Math.min(size - 1, 9)),
    ),
    true,
  );
  const padding = span - product(shape);
  return [
    box(
      "figures",
      figure("In letters", layout.tag, `strides ${tuple(layout.strides)}`),
      figure("Memory", counted(span, "place"), `padded shape ${tuple(layout.padded)}`),
      figure(
        "Padding",
        `${((100 * padding) / span).toFixed(1)}%`,
        padding ? `${counted(padding, "place")}, hatched` : "none",
      ),
    ),
    view.node,
    status,
    sum,
    box(
      "controls",
      labelled("Index", indexInput),
      labelled("Offset", offsetInput),
      colours,
    ),
    alert,
  ];
}

function typedIndex(layout, text) {
  const index = parseNumbers(text, "index", layout.shape.map(() => 0).join(", "));
  if (
    index.length !== layout.shape.length ||
    index.some((i, axis) => i >= layout.padded[axis])
  ) {
    refuse(
      `index ${tuple(index)} is outside the padded shape ${tuple(layout.padded)}. ` +
        "Give one entry for each axis, from 0 to below its size.",
    );
  }
  return offsetOf(layout, index);
}

function typedOffset({ span }, text) {
  if (!/^\s*[0-9]+\s*$/.test(text) || Number(text) >= span) {
    refuse(
      `offset ${quoted(text)} is not in this memory. Give a number from 0 to ${span - 1}.`,
    );
  }
  return Number(text);
}

function describe({ shape, names }, index, offset) {
  const [at, place] = [strong(`[${index.join(", ")}]`), strong(String(offset))];
  const past = index.findIndex((i, axis) => i >= shape[axis]);
  if (past < 0) return ["Element ", at, " lies at offset ", place, "."];
  return [
    "Offset ",
    place,
    " is padding, and holds 0. It would be ",
    at,
    `, but ${names[past]} ends at ${shape[past] - 1}.`,
  ];
}

/** A row for each part of the tag: its digit of the index, times its stride. */
function sumTable(layout, index) {
  const rows = layout.digits.map((digit) => {
    const { part, axis, place, extent, inner, stride } = digit;
    const formula =
      layout.names[axis] +
      (place > 1 ? ` // ${place}` : "") +
      (inner ? ` % ${extent}` : "");
    const value = digitOf(index, digit);
    return tableRow([
      strong(part),
      `${formula} = ${value}`,
      `\u00d7 ${stride}`,
      `${value * stride}`,
    ]);
  });
  const total = tableRow(["", "", "offset", `${offsetOf(layout, index)}`], {
    class: "total",
  });
  return table(
    "The sum, slowest part first",
    ["part", "digit", "stride", "adds"],
    [rows, total],
  );
}
