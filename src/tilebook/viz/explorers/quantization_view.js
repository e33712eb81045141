// The quantization explorer.

const GROUPS = [64, 32, 16, 8];

const percent = (fraction) => `${(100 * fraction).toFixed(2)}%`;
const digits = (x, count = 4) => String(Number(x.toPrecision(count)));

function draw(settings) {
  const { choice, types, scaleTypes, plain, withOutlier, rowNames } = settings;
  const columns = plain[0].length;
  const sizes = [
    null,
    ...[...new Set([...GROUPS, choice.group ?? columns])].sort((a, b) => b - a),
  ];
  const groupName = (size) =>
    ({ null: "tensor", [columns]: "row" })[size] ?? String(size);
  const figures = element("div", { class: "figures", "aria-live": "polite" });
  const status = element("p", { role: "status" });
  const [trade, call] = [box("trade"), element("p", { class: "call" })];
  const picture = steerable("The weights", {
    row: columns,
    page: 8,
    step: (by) => select(selected + by),
  });
  let [selected, weights] = [0, []];

  function select(n) {
    if (!weights[n]) return;
    selected = n;
    const [row, column] = [Math.floor(n / columns), n % columns];
    picture
      .querySelectorAll(".cursor")
      .forEach((cursor, i) => cursor.setAttribute("x", i === row ? column : -2));
    fill(status, describeWeight(weights[n], row, column));
  }

  function drawRow(groups, row) {
    const error = percent(relativeError(weightsOf(groups)));
    const [low, high] = [Math.min, Math.max].map((end) =>
      digits(end(...plain[row]), 2),
    );
    const caption = [
      strong(`Row ${row}, ${rowNames[row]}`),
      `: ${low} to ${high}, error ${error}`,
    ];
    const node = box(
      "row",
      box("caption", caption),
      rowPicture(groups, plain[row], how()),
    );
    node.onpointermove = node.onpointerdown = ({ clientX }) => {
      const { left, width } = node.getBoundingClientRect();
      const n =
        row * columns +
        clamp(Math.floor(((clientX - left) / width) * columns), 0, columns - 1);
      if (n !== selected) select(n);
    };
    return node;
  }

  const how = (group = choice.group) => ({
    ...choice,
    group,
    type: types[choice.type],
    scaleType: scaleTypes[choice.scaleType],
  });
  const quantized = (group) =>
    quantizeRows(choice.outlier ? withOutlier : plain, how(group));

  function update() {
    const rows = quantized();
    weights = weightsOf(rows);
    range.show(
      choice.symmetric,
      (symmetric) => symmetric || types[choice.type].integer,
    );
    fill(figures, quantizationFigures(rows, how()));
    fill(picture, rows.map(drawRow));
    fill(
      trade,
      tradeTable(
        sizes.map((group) => ({
          name: groupName(group),
          chosen: group === choice.group,
          bits: cost(quantized(group), how(group)).bits,
          error: relativeError(weightsOf(quantized(group))),
        })),
      ),
    );
    fill(call, code(pythonCall(choice)));
    select(selected);
  }

  const control = (legend, key, options) =>
    radios(legend, options, choice[key], (value) => {
      // Another kind of type starts as quantize does: symmetric, unless it is unsigned.
      if (key === "type" && value[0] !== choice.type[0])
        choice.symmetric = value[0] !== "u";
      choice[key] = value;
      update();
    });
  const named = (formats) => Object.keys(formats).map((name) => [name, name]);
  const range = control("Range", "symmetric", [
    [true, "symmetric"],
    [false, "asymmetric"],
  ]);
  const controls = box(
    "controls",
    control("Type", "type", named(types)),
    control(
      "One scale for each",
      "group",
      sizes.map((size) => [size, groupName(size)]),
    ),
    range,
    control("Scale type", "scaleType", named(scaleTypes)),
    control("Data", "outlier", [
      [false, "no outlier"],
      [true, "one outlier"],
    ]),
  );
  update();
  return [controls, figures, picture, status, weightsLegend(), trade, call];
}

function quantizationFigures(rows, how) {
  const weights = weightsOf(rows);
  const { bits, scales, bitsAGroup, count } = cost(rows, how);
  const zeros = weights.filter(({ back }) => back === 0).length;
  // An outlier is stored well and weighs much, so it hides the harm that it does.
  const largest = Math.max(...weights.map(({ x }) => x));
  const rest = percent(relativeError(weights.filter(({ x }) => x < largest)));
  return [
    figure(
      "Bits a weight",
      bits.toFixed(2),
      `${how.type.bits} + ${counted(scales, "group")} \u00d7 ${bitsAGroup} bits / ${count}`,
    ),
    figure(
      "Relative RMS error",
      percent(relativeError(weights)),
      how.outlier ? `${rest} among the other weights` : "of all the weights",
    ),
    figure("Rounded to zero", String(zeros), `of ${count} weights`),
  ];
}

function describeWeight({ x, scale, zeroPoint, steps, stored, back }, row, column) {
  const shift = zeroPoint ? ` ${zeroPoint < 0 ? "-" : "+"} ${Math.abs(zeroPoint)}` : "";
  return [
    `Weight [${row}, ${column}]: `,
    strong(digits(x)),
    ` / ${digits(scale)}${shift} = ${digits(steps, 5)}`,
    " is stored as ",
    strong(digits(stored, 6)),
    ", and comes back as ",
    strong(digits(back)),
    ".",
  ];
}

/** What each size of group would cost and lose, with the other choices as they are. */
function tradeTable(options) {
  const worst = Math.max(...options.map(({ error }) => error));
  const bar = (error) =>
    element("div", { class: "bar", style: `width: ${(100 * error) / worst}%` });
  return table(
    "What finer scales buy",
    ["group", "bits", "error"],
    options.map(({ name, chosen, bits, error }) =>
      tableRow([name, bits.toFixed(2), [percent(error), bar(error)]], {
        class: chosen ? "total" : "",
      }),
    ),
  );
}

function pythonCall({ type, group, symmetric, scaleType }) {
  const words = [
    `"${type}"`,
    group && `block=(1, ${group})`,
    symmetric === (type[0] === "u") && `symmetric=${symmetric ? "True" : "False"}`,
    scaleType !== "f32" && `scale_dtype="${scaleType}"`,
  ];
  return `tb.quantize(w, ${words.filter(Boolean).join(", ")})`;
}
