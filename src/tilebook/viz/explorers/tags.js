// Reading typed tags and shapes. The rules are those of core/tags.py, and `grammar`
// holds its tables. Bad input throws a RangeError, whose message is for the reader.

const quoted = (text) => `'${text.length > 40 ? text.slice(0, 40) + "..." : text}'`;
const tuple = (items) => `(${items.join(", ")}${items.length === 1 ? "," : ""})`;

function refuse(message) {
  throw new RangeError(message);
}

/** Whole numbers as people type them: 2x17x5x4, (2, 17, 5, 4) or 2 17 5 4. */
function parseNumbers(text, what, example) {
  if (text.length > 300)
    refuse(`${what} has ${text.length} characters; the limit is 300.`);
  if (/^\s*(\(\s*\)|\[\s*\])\s*$/.test(text)) return [];
  const inside = text
    .trim()
    .replace(/^[([{](.*)[)\]}]$/, "$1")
    .trim()
    .replace(/\s*,$/, "");
  const words = inside.split(/\s*[xX\u00d7,]\s*|\s+/);
  if (!words.every((word) => /^[0-9]+$/.test(word))) {
    refuse(
      `cannot read the ${what} ${quoted(text)}. ` +
        `Give whole numbers, 0 or more, as in ${example}.`,
    );
  }
  return words.map(Number);
}

function parseShape(text, { letters }) {
  const shape = parseNumbers(text, "shape", "2x17x5x4 or 2,17,5,4");
  if (shape.length > letters.length) {
    refuse(
      `shape has ${shape.length} axes; the limit is ${letters.length}. Merge some.`,
    );
  }
  return shape;
}

/** The axes' names, their order in memory, and the inner blocks as [axis, size]. */
function parseTag(tag, shape, grammar) {
  if (tag.length > grammar.maxLength) {
    refuse(
      `tag ${quoted(tag)} has ${tag.length} characters; ` +
        `the limit is ${grammar.maxLength}.`,
    );
  }
  try {
    return readTag(tag, shape.length, grammar);
  } catch (fault) {
    refuse(
      `tag ${quoted(tag)} does not fit shape ${tuple(shape)}: ${fault.message}. ` +
        `Did you mean '${mendTag(tag, shape.length, grammar)}'?`,
    );
  }
}

const blocksIn = (text) =>
  [...text.matchAll(/([0-9]+)([a-z])/g)].map(([, size, letter]) => ({ size, letter }));

function readTag(tag, rank, grammar) {
  const match = (new Map(grammar.irregular).get(tag) ?? tag).match(
    `^${grammar.pattern}$`,
  );
  if (!match) {
    refuse(
      "a tag is one letter for each axis, then blocks such as 16b, " +
        "each a size above 0 and a small letter",
    );
  }
  let outer = match[1];
  const blocks = blocksIn(match[2]);
  if (blocks.length > grammar.maxBlocks) {
    refuse(`it has ${blocks.length} blocks, and the limit is ${grammar.maxBlocks}`);
  }
  let names = axisNames([...outer.toLowerCase()], grammar);
  checkCapitals(
    outer,
    blocks.map(({ letter }) => letter),
  );
  if (outer.includes("x") && outer !== "x") {
    // x stands for the axes not named, and letters past the rank drop out.
    outer = outer.replace("x", grammar.letters.slice(names.length, rank));
    names = grammar.letters.slice(0, rank);
  }
  if (names.length !== rank)
    refuse(`it names ${names.length} axes, and the shape has ${rank}`);
  return {
    names,
    order: [...outer.toLowerCase()]
      .map((c) => names.indexOf(c))
      .filter((axis) => axis >= 0),
    blocks: blocks
      .map(({ size, letter }) => [names.indexOf(letter), Number(size)])
      .filter(([axis]) => axis >= 0),
  };
}

/** The letters in the order of the logical axes. */
function axisNames(typed, { letters, families }) {
  const repeated = typed.find((c) => typed.indexOf(c) !== typed.lastIndexOf(c));
  if (repeated) refuse(`it names axis '${repeated}' twice`);
  const fits = (name) =>
    name.length === typed.length && typed.every((c) => name.includes(c));
  const first = letters.slice(0, typed.length - 1);
  if (fits(first + "x")) return first || "x";
  return (
    families.find(fits) ??
    refuse("its letters are neither a, b, c, ... nor those of a name like nchw or oihw")
  );
}

function checkCapitals(outer, blocked) {
  for (const letter of blocked) {
    const capital = letter.toUpperCase();
    if (!outer.includes(capital))
      refuse(`a block of '${letter}' needs a capital ${capital}`);
  }
  for (const capital of outer.match(/[A-Z]/g) ?? []) {
    if (!blocked.includes(capital.toLowerCase())) {
      refuse(`the capital ${capital} needs a block after the letters`);
    }
  }
  if (blocked.includes("x") && outer !== "X") {
    refuse("x stands for several axes, so it cannot have a block");
  }
}

/** A right tag of this rank: `tag` with its slips mended, or the likest plain name. */
function mendTag(tag, rank, grammar) {
  const typed = tag.toLowerCase().replace(/[^a-z0-9]/g, "");
  const outer = typed.match(/^[a-z]*/)[0];
  const blocks = blocksIn(typed);
  const bare = (tag.match(/[A-Z]/g) ?? [])
    .map((c) => c.toLowerCase())
    .filter((c) => !blocks.some(({ letter }) => letter === c));
  // A capital whose block is missing or cut short: nChw, nChw16.
  if (bare.length === 1)
    blocks.push({ size: typed.match(/[0-9]*$/)[0], letter: bare[0] });
  const shared = (name) => [...name].filter((c) => outer.includes(c)).length;
  for (const order of [
    outer,
    ...[...grammar.families].sort((a, b) => shared(b) - shared(a)),
  ]) {
    const kept = blocks.filter(({ letter }) => order.includes(letter)).slice(0, 3);
    const mended = [
      ...[...order].map((c) =>
        kept.some(({ letter }) => letter === c) ? c.toUpperCase() : c,
      ),
      ...kept.map(({ size, letter }) => (Number(size.slice(0, 3)) || 16) + letter),
    ].join("");
    try {
      readTag(mended, rank, grammar);
      return mended;
    } catch {
      continue;
    }
  }
}
