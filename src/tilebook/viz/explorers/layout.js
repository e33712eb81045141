// A dense layout: from an index to its offset and back, as in core/layout.py.

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const rowMajorStrides = (shape) =>
  shape.map((_, axis) => product(shape.slice(axis + 1)));
const ravel = (index, shape) =>
  index.reduce((flat, i, axis) => flat * shape[axis] + i, 0);
const unravel = (flat, shape) =>
  rowMajorStrides(shape).map((stride, axis) => Math.floor(flat / stride) % shape[axis]);

/**
 * Each part of a tag is one digit of the offset, slowest first. The digit is
 * `index[axis] // place % extent`, and it counts `stride` elements.
 */
function makeLayout(tag, shape, grammar) {
  const { names, order, blocks } = parseTag(tag, shape, grammar);
  const blockOf = (axis, from = 0) =>
    product(
      blocks
        .slice(from)
        .filter(([a]) => a === axis)
        .map(([, size]) => size),
    );
  const counts = shape.map((size, axis) => Math.ceil(size / blockOf(axis)));
  const digits = [
    ...order.map((axis) => ({
      axis,
      place: blockOf(axis),
      extent: counts[axis],
      inner: false,
    })),
    ...blocks.map(([axis, extent], n) => ({
      axis,
      place: blockOf(axis, n + 1),
      extent,
      inner: true,
    })),
  ];
  let places = 1;
  for (const digit of [...digits].reverse()) {
    digit.stride = places;
    places *= Math.max(digit.extent, 1);
  }
  if (!(places <= 2 ** grammar.maxPlacesLog2)) {
    refuse(
      `shape ${tuple(shape)} takes too many places as ${quoted(tag)}; an explorer's ` +
        `limit is 2**${grammar.maxPlacesLog2}. Use a smaller shape or blocks.`,
    );
  }
  const spell = ({ axis, extent, inner }, letters) => {
    if (inner) return extent + letters[axis];
    return blocks.some(([a]) => a === axis)
      ? letters[axis].toUpperCase()
      : letters[axis];
  };
  const padded = counts.map((count, axis) => count * blockOf(axis));
  return {
    shape,
    names,
    padded,
    span: product(padded),
    tag: digits.map((digit) => spell(digit, grammar.letters)).join(""),
    strides: shape.map((_, axis) => digits[order.indexOf(axis)].stride),
    digits: digits.map((digit) => ({ ...digit, part: spell(digit, names) })),
  };
}

const digitOf = (index, { axis, place, extent }) =>
  Math.floor(index[axis] / place) % extent;

const offsetOf = ({ digits }, index) =>
  digits.reduce((sum, digit) => sum + digitOf(index, digit) * digit.stride, 0);

/** The index at an offset. In padding, it is past the end of an axis. */
function indexAt({ shape, digits }, offset) {
  const index = shape.map(() => 0);
  for (const { axis, place, extent, stride } of digits) {
    index[axis] += (Math.floor(offset / stride) % extent) * place;
  }
  return index;
}

const isPadding = ({ shape }, index) => index.some((i, axis) => i >= shape[axis]);

/** The digit that changes from one place of memory to the next, if there are two. */
const fastestDigit = ({ digits }) => digits.findLast(({ extent }) => extent > 1);
