// Finding scales and quantizing, with the bits of tilebook_reference. A double is wide
// enough that one operation in it, rounded by f32(), equals that operation in f32.

const f32 = Math.fround;
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

/** To the nearest whole number. Math.round sends ties upwards; these go to even. */
function rint(x) {
  const up = Math.round(x);
  return up - x === 0.5 && up % 2 ? up - 1 : up;
}

/** Keep only the exponent of an f32. */
function powerBelow(x) {
  const value = Float32Array.of(x);
  new Int32Array(value.buffer)[0] &= 0x7f800000;
  return value[0];
}

/** The nearest value of a type. It saturates. */
function nearest(x, type) {
  x = clamp(x, type.bottom, type.top);
  if (type.integer) return rint(x) + 0; // integers have no -0
  const step = Math.max(powerBelow(x), type.smallestNormal) * type.epsilon;
  return rint(x / step) * step;
}

/** To nearest; but upwards where steps are so coarse that much would be clipped. */
function narrowScale(scale, scaleType) {
  if (scaleType.name === "e8m0")
    return (powerBelow(scale) < scale ? 2 : 1) * powerBelow(scale);
  if (scaleType.name === "f16" && scale < 2 ** -14)
    return Math.ceil(scale * 2 ** 24) / 2 ** 24;
  return nearest(scale, scaleType);
}

/** Stretch the type's grid over the values' range, which is first widened to hold 0. */
function findScale(values, { type, symmetric, scaleType }) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const reach = Math.max(high, -low);
  let scale = symmetric ? reach / type.top : f32(high - low) / (type.top - type.bottom);
  // The MX rule: the largest element gets the type's largest exponent.
  if (symmetric && scaleType.name === "e8m0")
    scale = powerBelow(reach) / powerBelow(type.top);
  scale = narrowScale(reach ? Math.max(f32(scale), 2 ** -126) : 1, scaleType);
  const zeroPoint = symmetric ? 0 : nearest(f32(type.bottom - f32(low / scale)), type);
  return { scale, zeroPoint };
}

const valueOf = (stored, { scale, zeroPoint }) => f32((stored - zeroPoint) * scale);

function quantizeOne(x, { scale, zeroPoint }, type) {
  const scaled = f32(x * f32(1 / scale));
  const steps = type.integer ? f32(scaled + zeroPoint) : scaled;
  const stored = nearest(steps, type);
  return {
    x,
    scale,
    zeroPoint,
    steps,
    stored,
    back: valueOf(stored, { scale, zeroPoint }),
  };
}

/** For each row its groups, each with a scale and its weights. No `group`: one scale. */
function quantizeRows(rows, how) {
  const shared = how.group ? null : findScale(rows.flat(), how);
  return rows.map((row) => {
    const groups = [];
    const size = how.group ?? row.length;
    for (let start = 0; start < row.length; start += size) {
      const values = row.slice(start, start + size);
      const found = shared ?? findScale(values, how);
      groups.push({
        ...found,
        start,
        weights: values.map((x) => quantizeOne(x, found, how.type)),
      });
    }
    return groups;
  });
}

const weightsOf = (groups) => groups.flat().flatMap(({ weights }) => weights);

/** The root mean square of the error, over that of the values. */
function relativeError(weights) {
  const signal = Math.hypot(...weights.map(({ x }) => x));
  return signal && Math.hypot(...weights.map(({ x, back }) => f32(back - x))) / signal;
}

/** What a weight costs with its share of the scales. A zero point is as wide as the type. */
function cost(quantized, { type, group, symmetric, scaleType }) {
  const scales = group ? quantized.flat().length : 1;
  const bitsAGroup = scaleType.bits + (symmetric ? 0 : type.bits);
  const count = weightsOf(quantized).length;
  return { scales, bitsAGroup, count, bits: type.bits + (scales * bitsAGroup) / count };
}
