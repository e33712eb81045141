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
  const place = placeFields();
  const form = layoutForm(settings, { tag: "Tag", shape: "Shape" }, (layout) =>
    drawLayout(layout, place, settings.hues),
  );
  const examples = chips(
    "Examples",
    EXAMPLES.map(([tag, shape]) => form.example(tag, shape)),
  );
  const fields = box("controls", form.fields, place.fields);
  return [fields, form.alert, place.alert, examples, form.result];
}

/** Fields for an index and an offset. The reader's index outlives each layout. */
function placeFields() {
  const alert = element("p", { role: "alert" });
  let [layout, view, wanted] = [];

  /** The field that is being typed in keeps its text. */
  function write(offset, typing) {
    const index = indexAt(layout, offset);
    if (typing !== indexInput) indexInput.value = index.join(", ") || "()";
    if (typing !== offsetInput) offsetInput.value = offset;
    fill(alert);
  }

  function remember(offset, typing) {
    wanted = indexAt(layout, offset);
    write(offset, typing);
  }

  const jump =
    (read) =>
    ({ target }) =>
      attempting(alert, () => {
        if (!view?.node.isConnected) refuse("this shape has no elements to choose from.");
        const offset = read(layout, target.value);
        view.select(offset);
        remember(offset, target);
      });
  const indexInput = textInput("", jump(typedIndex));
  const offsetInput = textInput("", jump(typedOffset));

  function attach(newLayout, newView) {
    [layout, view] = [newLayout, newView];
    // Until the reader chooses, show an element whose digits are not all 0.
    const usual = layout.shape.map((size) => Math.min(size - 1, 9));
    const offset = offsetOf(layout, wanted && holds(layout, wanted) ? wanted : usual);
    view.select(offset, true);
    write(offset);
  }

  const fields = [labelled("Index", indexInput), labelled("Offset", offsetInput)];
  return { fields, alert, attach, remember };
}

function drawLayout(layout, place, hues) {
  const { shape, names, span } = layout;
  const status = element("p", { role: "status" });
  const sum = box("sum");
  let colourAxis = shape.length > 2 ? 1 : 0;

  const view = twinView(layout, {
    hues,
    titles: ["Offsets by index", "Memory"],
    paint: (index) => ({
      label: offsetOf(layout, index),
      colour: index[colourAxis] ?? 0,
    }),
    onshow(index, offset) {
      fill(status, describe(layout, index, offset));
      fill(sum, sumTable(layout, index));
    },
    onselect: place.remember,
  });
  place.attach(layout, view);

  const colours = radios(
    "Colour by axis",
    [...[...names].entries()],
    colourAxis,
    (axis) => {
      colourAxis = axis;
      view.redraw();
    },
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
    colours,
    view.node,
    status,
    sum,
  ];
}

const holds = ({ padded }, index) =>
  index.length === padded.length && index.every((i, axis) => i < padded[axis]);

function typedIndex(layout, text) {
  const index = parseNumbers(text, "index", layout.shape.map(() => 0).join(", "));
  if (!holds(layout, index)) {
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
