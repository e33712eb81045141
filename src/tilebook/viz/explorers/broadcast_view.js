// The broadcast explorer.

function draw(settings) {
  const varies = [...settings.varies]; // outlives each layout
  const labels = { tag: "Tag of the result", shape: "Shape of the result" };
  const form = layoutForm(settings, labels, (layout) =>
    drawToggles(layout, varies, settings.hues),
  );
  // The examples keep the shape if it has their four axes.
  const fourAxes = (typed) =>
    typed.match(/[0-9]+/g)?.length === 4 ? typed : "2x3x2x4";
  const examples = ["nchw", "nhwc", "chwn", "nChw4c"].map((tag) =>
    form.example(tag, fourAxes),
  );
  const controls = box(
    "controls",
    form.fields,
    chips("Examples", examples),
  );
  return [controls, form.alert, form.result];
}

function drawToggles(layout, varies, hues) {
  const figures = element("div", { class: "figures", "aria-live": "polite" });
  const below = box("result");
  const alert = element("p", { role: "alert" });
  const shapeInput = textInput("", () =>
    attempting(alert, () => {
      Object.assign(varies, typedOperand(layout, shapeInput.value));
      update(true);
    }),
  );

  function update(isTyped = false) {
    const rhs = layout.shape.map((size, axis) => (varies[axis] ? size : 1));
    if (!isTyped) shapeInput.value = rhs.join("x") || "()";
    toggles.forEach(({ control }, axis) => (control.checked = rhs[axis] > 1));
    fill(alert);
    const found = explainBroadcast(layout, rhs);
    fill(figures, broadcastFigures(layout, rhs, found));
    fill(below, drawPicks(layout, rhs, hues), rulesTable(found.rules));
  }

  const toggles = layout.shape.map((size, axis) =>
    chip(`${layout.names[axis]} (axis ${axis})`, {
      type: "checkbox",
      disabled: size === 1,
      onchange({ target }) {
        varies[axis] = target.checked;
        update();
      },
    }),
  );
  update();
  const controls = box(
    "controls",
    labelled("Shape of the operand", shapeInput),
    chips("The operand varies along", toggles),
  );
  return [controls, alert, figures, below];
}

/** Whether an operand of the typed shape varies along each axis of the result. */
function typedOperand({ shape }, text) {
  const typed = parseNumbers(text, "operand's shape", "3x1x1");
  const missing = shape.length - typed.length;
  const rhs = shape.map((_, axis) => typed[axis - missing] ?? 1);
  if (missing < 0 || rhs.some((size, axis) => size !== 1 && size !== shape[axis])) {
    refuse(
      `shape ${tuple(typed)} does not broadcast to the result's, ${tuple(shape)}. ` +
        "They are aligned at the right. Give each axis the result's size, or 1.",
    );
  }
  return rhs.map((size) => size !== 1);
}

function broadcastFigures({ names }, rhs, { strategy, mask }) {
  const binary = (bits) => `0b${bits.toString(2).padStart(rhs.length, "0")} = ${bits}`;
  const shared =
    [...names].filter((_, axis) => rhs[axis] === 1).join(", ") || "no axis";
  return [
    figure("Operand", tuple(rhs), `strides ${tuple(maskedStrides(rhs))}`),
    figure("Strategy", strategy, "as oneDNN names it"),
    figure("Broadcast mask", binary(mask), `shared along ${shared}`),
    figure(
      "Scale mask",
      binary(2 ** rhs.length - 1 - mask),
      "axis 0 is the lowest bit",
    ),
  ];
}

function drawPicks(layout, rhs, hues) {
  const status = element("p", { role: "status" });
  const sharing = product(layout.shape) / product(rhs);
  const view = twinView(layout, {
    hues,
    titles: ["The value that each element gets", "The same, in memory"],
    paint: (index) => ({ label: pickOf(rhs, index), colour: pickOf(rhs, index) }),
    onshow(index, offset) {
      fill(
        status,
        isPadding(layout, index)
          ? `Offset ${offset} is padding, and gets no value.`
          : [
              "Element ",
              strong(`[${index.join(", ")}]`),
              ` at offset ${offset} gets the operand's value `,
              strong(String(pickOf(rhs, index))),
              `, which serves ${counted(sharing, "element")}.`,
            ],
      );
    },
  });
  view.redraw();
  return [view.node, status, element("p", {}, innerLoop(layout, rhs))];
}

/** What the operand does from one place of memory to the next. */
function innerLoop(layout, rhs) {
  const axis = fastestDigit(layout)?.axis;
  if (axis === undefined) return "";
  const stride = maskedStrides(rhs)[axis];
  const moves =
    [
      "stands still: one value serves a whole run",
      "moves on with the result: neighbours get neighbouring values",
    ][stride] ?? `jumps ${stride} values at each step`;
  return `Memory runs fastest along ${layout.names[axis]}. There a row-major operand ${moves}.`;
}

const rulesTable = (rules) =>
  box(
    "rules",
    table(
      "Why: the strategies are tried in this order",
      ["taken", "strategy", "reason"],
      rules.map(({ strategy, matched, reason }) =>
        tableRow([matched ? "yes" : "no", code(strategy), reason], {
          class: matched ? "total" : "",
        }),
      ),
    ),
  );
