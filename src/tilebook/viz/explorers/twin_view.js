// A layout drawn twice, by index and in memory, with one element selected in both.
// Of a large tensor each half shows a window, which follows the selection.

const MAX_CELLS = 256;
const MAX_ROWS = 16;
const MAX_PANELS = 32;

/** Fields for a tag and a shape, named by `labels`. Each layout goes to `show`. */
function layoutForm({ tag, shape, grammar }, labels, show) {
  const alert = element("p", { role: "alert" });
  const result = box("result");
  const tagInput = textInput(tag, update);
  const shapeInput = textInput(shape.join("x") || "()", update);

  function update() {
    result.inert = !attempting(alert, () => {
      const shape = parseShape(shapeInput.value, grammar);
      const { tag, strides } = unwrap(tagInput.value, shape.length, grammar);
      const layout = makeLayout(tag, shape, grammar);
      const gaps =
        `The log's tensor has gaps, and the strides ${strides}. ` +
        "What follows is the same tag without gaps.";
      fill(
        result,
        strides ? element("p", {}, gaps) : [],
        layout.span ? show(layout) : "An axis has size 0: no elements, and no memory.",
      );
    });
  }

  /** A button that types a tag and a shape. */
  const example = (tag, shape) =>
    button(tag, () => {
      tagInput.value = tag;
      shapeInput.value = typeof shape === "function" ? shape(shapeInput.value) : shape;
      update();
    });

  update();
  const fields = [labelled(labels.tag, tagInput), labelled(labels.shape, shapeInput)];
  return { fields, example, alert, result };
}

/** The sizes of the window on the indices. The batch gives way first, then the longest. */
function windowOn(shape, columns) {
  const sizes = shape.map((size, axis) =>
    Math.min(size, [columns, MAX_ROWS][shape.length - 1 - axis] ?? MAX_PANELS),
  );
  while (product(sizes) > MAX_CELLS || product(sizes.slice(0, -2)) > MAX_PANELS) {
    const free = product(sizes) > MAX_CELLS ? sizes : sizes.slice(0, -2);
    const axis =
      sizes.length > 3 && sizes[0] > 1 ? 0 : free.lastIndexOf(Math.max(...free));
    sizes[axis] = Math.ceil(sizes[axis] / 2);
  }
  return sizes;
}

/** Where a window must start to hold `at`. It stays put if it can, and keeps its size. */
const follow = (start, size, at, end) =>
  at >= start && at < start + size ? start : Math.min(at - (at % size), end - size);

const cellGrid = (columns, cells) =>
  element(
    "div",
    { class: "cells", style: `--columns: ${columns}`, "aria-hidden": true },
    cells,
  );

/**
 * `paint(index)` gives an element's label and colour, and elements with the selected
 * one's label are marked too. A click, a tap or a key selects an element; a mouse that
 * passes over one only shows it for that time. `onshow(index, offset)` hears of both,
 * and `onselect(offset)` of the reader's selections alone.
 */
function twinView(layout, { hues, titles, paint, onshow, onselect }) {
  const { padded, span, names } = layout;
  const widest = span <= 1e3 ? 16 : span <= 1e6 ? 8 : 4; // long labels need wide cells
  const run = fastestDigit(layout)?.extent ?? 1;
  const columns = Math.min(span, run > widest ? widest : widest - (widest % run));
  const allRows = Math.ceil(span / columns);
  const rows = Math.min(allRows, MAX_ROWS);
  const sizes = windowOn(padded, widest);
  let [selected, offset] = [0, 0]; // the second is what is shown
  let [firstRow, corner] = [0, padded.map(() => 0)];

  const captions = [box("caption"), box("caption")];
  const byIndex = steerable(titles[0], {
    row: padded.at(-1),
    page: product(padded.slice(-2)),
    step(by) {
      const flat = ravel(indexAt(layout, selected), padded) + by;
      if (flat >= 0 && flat < span) choose(offsetOf(layout, unravel(flat, padded)));
    },
  });
  const memory = steerable(titles[1], {
    row: columns,
    page: rows * columns,
    step: (by) => selected + by >= 0 && selected + by < span && choose(selected + by),
  });

  function cell(index) {
    const node = element("div", {
      "data-offset": offsetOf(layout, index),
      class: "cell",
    });
    if (isPadding(layout, index)) return dress(node, { class: "cell padding" }, []);
    const { label, colour } = paint(index);
    const hue = hues[colour % hues.length] + 19 * Math.floor(colour / hues.length);
    return dress(node, { style: `--hue: ${hue % 360}` }, [String(label)]);
  }

  function drawByIndex() {
    const each = product(sizes.slice(-2));
    const at = (flat) => unravel(flat, sizes).map((i, axis) => i + corner[axis]);
    const title = (index) =>
      index
        .slice(0, -2)
        .map((i, axis) => names[axis] + i)
        .join(" ");
    fill(
      byIndex,
      Array.from({ length: product(sizes) / each }, (_, panel) =>
        box(
          "panel",
          element(
            "div",
            { class: "name", "aria-hidden": true },
            title(at(panel * each)),
          ),
          cellGrid(
            sizes.at(-1) ?? 1,
            Array.from({ length: each }, (_, n) => cell(at(panel * each + n))),
          ),
        ),
      ),
    );
    const slices = sizes.map((size, axis) => `${corner[axis]}:${corner[axis] + size}`);
    fill(
      captions[0],
      strong(titles[0]),
      product(sizes) < span ? ` only [${slices.join(", ")}]` : "",
    );
  }

  function drawMemory() {
    const [start, end] = [
      firstRow * columns,
      Math.min((firstRow + rows) * columns, span),
    ];
    fill(
      memory,
      cellGrid(
        columns,
        Array.from({ length: end - start }, (_, n) => cell(indexAt(layout, start + n))),
      ),
    );
    fill(captions[1], strong(titles[1]), rows < allRows ? ` only ${start}:${end}` : "");
  }

  function select(chosen, redraw = false) {
    selected = chosen;
    show(chosen, redraw);
  }

  function choose(chosen) {
    select(chosen);
    onselect?.(chosen);
  }

  function show(shown, redraw = false) {
    offset = shown;
    const index = indexAt(layout, offset);
    const before = [String(corner), firstRow];
    corner = corner.map((start, axis) =>
      follow(start, sizes[axis], index[axis], padded[axis]),
    );
    firstRow = follow(firstRow, rows, Math.floor(offset / columns), allRows);
    if (redraw || String(corner) !== before[0]) drawByIndex();
    if (redraw || firstRow !== before[1]) drawMemory();
    const label = isPadding(layout, index) ? null : String(paint(index).label);
    for (const each of node.querySelectorAll(".cell")) {
      each.classList.toggle("selected", Number(each.dataset.offset) === offset);
      each.classList.toggle("alike", each.textContent === label);
    }
    onshow(index, offset);
  }

  const node = box(
    "twin",
    box("half", captions[0], byIndex),
    box("half", captions[1], memory),
  );
  node.style = `--widest: ${widest}; --letters: ${Math.max(String(span - 1).length, 3)}`;
  node.onpointermove = ({ target, pointerType }) => {
    const pointed = Number(target.dataset.offset ?? offset);
    if (pointerType === "mouse" && pointed !== offset) show(pointed);
  };
  node.onmouseleave = () => show(selected);
  node.onclick = ({ target }) => choose(Number(target.dataset.offset ?? offset));
  return { node, select, redraw: () => select(selected, true) };
}
