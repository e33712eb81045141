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

/** The tag in what a reader pastes from a log or a program, and the log's strides. */
function unwrap(text, rank, grammar) {
  const found = [...text.matchAll(grammar.descriptor)];
  const distinct = new Map(found.map(([, ...parts]) => [String(parts), parts]));
  const formats = [...distinct.values()];
  const tagged = formats
    .filter(([kind]) => kind === "blocked")
    .map(([, tag, strides]) => ({ tag, strides }));
  if (tagged.length > 1) {
    refuse(
      `the text holds ${tagged.length} layouts, the first two with the tags ` +
        `${quoted(tagged[0].tag)} and ${quoted(tagged[1].tag)}. Pass one of them.`,
    );
  }
  if (tagged.length) return tagged[0];
  if (formats.length) {
    refuse(
      `the format ${quoted(formats[0][0])} has no tag. Pass a descriptor ` +
        "with the word 'blocked' in it, from a line of the log that says 'exec'.",
    );
  }
  let tag = text.trim().replace(new RegExp(grammar.wrapping, "g"), "");
  const name = tag.toLowerCase().replace(/[ -]/g, "_");
  const choices = new Map(grammar.memoryFormats).get(name);
  if (choices) tag = choices.find(({ length }) => length === rank) ?? choices[0];
  if (tag.match(`^${grammar.nameInCapitals}$`)) tag = tag.toLowerCase();
  return { tag, strides: "" };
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
        wayOut(tag, shape.length, grammar),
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
  const noCapital = blocked.find((c) => !outer.includes(c.toUpperCase()));
  const noBlock = outer.match(/[A-Z]/g)?.find((c) => !blocked.includes(c.toLowerCase()));
  if (noCapital && noBlock) {
    refuse(
      `the capital ${noBlock} has no block, ` +
        `and the block of '${noCapital}' has no capital`,
    );
  }
  if (noCapital)
    refuse(`a block of '${noCapital}' needs a capital ${noCapital.toUpperCase()}`);
  if (noBlock) refuse(`the capital ${noBlock} needs a block after the letters`);
  if (blocked.includes("x") && outer !== "X") {
    refuse("x stands for several axes, so it cannot have a block");
  }
}

/** Name the tag that was meant only if `tag` can mean no other. */
function wayOut(tag, rank, grammar) {
  try {
    const meant = withCapitals(unwrap(tag, rank, grammar).tag, grammar);
    readTag(meant, rank, grammar);
    return `Did you mean '${meant}'?`;
  } catch {
    const aliases = /a/i.test(tag) ? [] : grammar.families;
    const example =
      aliases.find(({ length }) => length === rank) ?? grammar.letters.slice(0, rank);
    return `Pass a tag such as '${example}', which is row-major.`;
  }
}

/** An alias that was typed in one case, with the capitals that its blocks need. */
function withCapitals(tag, { pattern }) {
  const [, outer, blocks] = tag.toLowerCase().match(`^${pattern}$`) ?? [];
  const inOneCase = tag === tag.toLowerCase() || tag === tag.toUpperCase();
  if (!(blocks && inOneCase) || outer.includes("a")) return tag;
  return outer.replace(/./g, (c) => (blocks.includes(c) ? c.toUpperCase() : c)) + blocks;
}
