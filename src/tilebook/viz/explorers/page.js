// What every explorer is built from. Strings only ever become text nodes, never markup.

/** Draw each explorer of this name that is not drawn yet. */
function mount(name, draw) {
  for (const host of document.querySelectorAll(
    `.tilebook-explorer[data-explorer=${name}]`,
  )) {
    if (host.shadowRoot) continue;
    const settings = JSON.parse(host.dataset.settings);
    const body = element(
      "div",
      { class: "explorer", role: "group", "aria-label": `${name} explorer` },
      draw(settings),
    );
    // A shadow root keeps the page's styles out, and ours in.
    host
      .attachShadow({ mode: "open" })
      .append(element("style", {}, settings.style), body);
    // Keys that are pressed here are not shortcuts of JupyterLab, or of the book.
    host.dataset.lmSuppressShortcuts = "true";
    host.addEventListener("keydown", (event) => {
      event.stopPropagation();
      if ((event.ctrlKey || event.metaKey) && /^s$/i.test(event.key)) passOn(event, host);
    });
  }
}

/** Press a key again just outside `host`, where JupyterLab hears it: Ctrl+S must save. */
function passOn(event, host) {
  const isTaken = !host.parentNode.dispatchEvent(new KeyboardEvent("keydown", event));
  if (isTaken) event.preventDefault();
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity));
  return node;
}

function dress(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    node.setAttribute(name, value);
  return fill(node, children);
}

const element = (name, attributes = {}, ...children) =>
  dress(document.createElement(name), attributes, children);
const box = (kind, ...children) => element("div", { class: kind }, children);
const code = (text) => element("code", {}, text);
const strong = (text) => element("strong", {}, text);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const labelled = (text, control) => element("label", { class: "field" }, text, control);

/** A headline figure, with its name above and a remark below. */
const figure = (name, value, remark) =>
  element(
    "div",
    { class: "figure", role: "group", "aria-label": name },
    box("faint", name),
    strong(value),
    box("faint", remark),
  );

const tableRow = (cells, attributes = {}) =>
  element(
    "tr",
    attributes,
    cells.map((cell) => element("td", {}, cell)),
  );

/** A table that is wider than its box scrolls, and its caption says so. */
function table(caption, headings, rows) {
  const heads = headings.map((text) => element("th", { scope: "col" }, text));
  const parts = [element("caption", {}, caption), element("tr", {}, heads), rows];
  const frame = box("scrolls", element("table", {}, parts));
  new ResizeObserver(() =>
    frame.toggleAttribute("data-wide", frame.scrollWidth > frame.clientWidth + 1),
  ).observe(frame);
  return frame;
}

function textInput(value, oninput) {
  const input = element("input", {
    type: "text",
    value,
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
  });
  return Object.assign(input, { oninput });
}

const button = (text, onclick) =>
  Object.assign(element("button", { type: "button", class: "chip" }, text), {
    onclick,
  });

/** A radio button or a check box that looks like a button. */
function chip(text, properties) {
  const input = Object.assign(element("input"), properties);
  return element("label", { class: "chip" }, input, text);
}

const chips = (legend, ...items) =>
  element("fieldset", {}, element("legend", {}, legend), items);

/** One choice among `options`, which are [value, text]. `show` sets it from outside. */
function radios(legend, options, chosen, choose) {
  const items = options.map(([value, text]) =>
    chip(text, { type: "radio", name: legend, onchange: () => choose(value) }),
  );
  function show(current, allowed = () => true) {
    options.forEach(([value], n) =>
      Object.assign(items[n].control, {
        checked: value === current,
        disabled: !allowed(value),
      }),
    );
  }
  show(chosen);
  return Object.assign(chips(legend, items), { show });
}

/** A picture that takes the arrow keys. `step` gets how far they move, in reading order. */
function steerable(label, { row, page, step }) {
  const picture = element("div", {
    class: "picture",
    tabindex: 0,
    role: "application",
    "aria-label": `${label}. The arrow keys move the selection.`,
  });
  picture.onkeydown = (event) => {
    const by = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -row,
      ArrowDown: row,
      PageUp: -page,
      PageDown: page,
    }[event.key];
    if (!by || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    step(by);
  };
  return picture;
}

/** Run `action`; if it refuses its input, say why in `alert`. Returns whether it ran. */
function attempting(alert, action) {
  try {
    action();
    fill(alert);
    return true;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    fill(alert, error.message);
    return false;
  }
}
