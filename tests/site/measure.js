// What only the browser can tell about a page. reader.py calls these.
window.measure = (() => {
  const CONTRAST = 4.5; // what WCAG asks of small text
  const SMALLEST_FONT = 9.9;

  const main = () => document.querySelector("main") ?? document.body;
  const all = (selector, root = main()) => [...root.querySelectorAll(selector)];
  const shown = (selector, root) => all(selector, root).filter((e) => e.checkVisibility());
  const style = (element) => getComputedStyle(element);
  const box = (element) => element.getBoundingClientRect();
  const label = (e) => e.getAttribute("alt") ?? e.getAttribute("aria-label") ?? "";
  const name = (e) => `<${e.localName}> ${(label(e) || e.textContent).trim().slice(0, 70)}`;
  const drawings = () =>
    shown("svg").filter((e) => !e.closest("[aria-hidden=true], button, summary, svg svg"));
  const images = () => shown("img").filter((image) => image.naturalWidth);

  async function unfold() {
    const still = document.head.appendChild(document.createElement("style"));
    still.textContent = "* { transition: none !important }";
    for (const details of all("details")) details.open = true;
    await Promise.allSettled([document.fonts.ready, ...all("img").map((i) => i.decode())]);
    for (const fading of document.getAnimations()) fading.finish(); // a dropdown fades in
  }

  const links = () => [
    ...new Set([...document.links].filter((a) => a.protocol === "file:").map((a) => a.href)),
  ];

  // All the text, and the prose alone.
  function texts() {
    const copy = new DOMParser().parseFromString(main().outerHTML, "text/html").body;
    for (const e of all("script, style", copy)) e.remove();
    for (const e of all("h1, h2, h3, h4, p, div, pre, li, td, th, dt", copy)) e.after("\n");
    const whole = copy.textContent;
    for (const e of all("pre, code, math, svg, textarea, .sig", copy)) e.replaceWith("¤");
    return [whole, copy.textContent];
  }

  const sphinxErrors = () =>
    all(".stderr, .traceback, .problematic, .system-message, merror").map(
      (e) => `stray output: ${name(e)}`,
    );

  function overflows() {
    const edge = document.documentElement.clientWidth + 1;
    const visit = (e) => {
      if (!e.checkVisibility() || style(e).position === "fixed") return [];
      const { left, right } = box(e);
      const flow = style(e).overflowX;
      // A box that holds the title is the page itself, which must not scroll sideways.
      const scrolls = ["auto", "scroll"].includes(flow) && !e.querySelector("h1");
      if (scrolls || ["svg", "math"].includes(e.localName)) return right > edge ? [e] : [];
      const inside = [...e.children].flatMap(visit);
      if (inside.length) return inside;
      const isCut = flow !== "visible" && e.clientWidth > 1 && e.scrollWidth > e.clientWidth + 1;
      const reach = flow === "visible" ? Math.max(right, left + e.scrollWidth) : right;
      return isCut || reach > edge ? [e] : [];
    };
    const found = visit(main()).map((e) => `overflow: ${name(e)}`);
    const isWide = document.documentElement.scrollWidth > edge;
    return isWide && !found.length ? ["overflow: the page"] : found;
  }

  function pictures() {
    const found = [];
    for (const image of all("img", document)) {
      if (!image.naturalWidth) found.push(`missing picture: ${image.src}`);
    }
    for (const e of [...all("img"), ...drawings()]) {
      const text = label(e).trim();
      const isName = /\.(png|svg|jpe?g|gif|webp)$|[0-9a-f]{16}/i.test(text);
      const isEmpty = /^(an? )?(image|picture|figure|plot|output)?[\s\d.]*$/i.test(text);
      if (isName || isEmpty) found.push(`no alt text: ${name(e)} ${e.src ?? ""}`);
    }
    for (const image of images()) {
      const meant = Math.min(parseFloat(image.style.width) || image.naturalWidth, 826);
      if (box(image).width < 0.72 * meant) found.push(`too small: ${name(image)}`);
    }
    for (const svg of drawings()) {
      const [frame, letters] = [box(svg), shown("text", svg)];
      const size = (text) => {
        const { a, b } = text.getScreenCTM();
        return parseFloat(style(text).fontSize) * Math.hypot(a, b);
      };
      const isOut = ({ left, right }) => left < frame.left - 1 || right > frame.right + 1;
      if (letters.some((t) => size(t) < SMALLEST_FONT)) found.push(`too small: ${name(svg)}`);
      if (letters.map(box).some(isOut)) found.push(`cut off: ${name(svg)}`);
    }
    return found;
  }

  // Colours are [red, green, blue, alpha], each from 0 to 255.
  const canvas = (w, h) => new OffscreenCanvas(w, h).getContext("2d", { willReadFrequently: true });
  const parsed = new Map();
  function colour(css) {
    if (!parsed.has(css)) {
      const dot = canvas(1, 1);
      dot.fillStyle = "transparent"; // stays, if the paint is "none"
      dot.fillStyle = css;
      dot.fillRect(0, 0, 1, 1);
      parsed.set(css, [...dot.getImageData(0, 0, 1, 1).data]);
    }
    return parsed.get(css);
  }
  const over = (under, top, opacity = 1) =>
    under.map((c, i) => (i < 3 ? c + ((top[i] - c) * opacity * top[3]) / 255 : 255));
  const linear = (c) => (c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const contrast = (x, y) => Math.max(light(x) / light(y), light(y) / light(x));
  const backdrop = (e) =>
    e ? over(backdrop(e.parentElement), colour(style(e).backgroundColor)) : colour("white");
  const opacity = (e) => (e ? style(e).opacity * opacity(e.parentElement) : 1);
  const paint = (under, e) => over(under, colour(style(e).fill), style(e).fillOpacity * opacity(e));

  // The faintest text, against the page and each shape under its middle.
  function drawingContrast(svg) {
    const page = backdrop(svg);
    const shapes = all("rect, circle, ellipse, polygon, path", svg).map((e) => [e, box(e)]);
    const ratios = shown("text", svg).map((text) => {
      const { x, y, width, height } = box(text);
      const middle = new DOMPoint(x + width / 2, y + height / 2);
      const isUnder = ([shape, { left, right, top, bottom }]) =>
        left < middle.x && middle.x < right && top < middle.y && middle.y < bottom &&
        shape.isPointInFill(middle.matrixTransform(shape.getScreenCTM().inverse()));
      const ground = shapes.filter(isUnder).map(([shape]) => shape).reduce(paint, page);
      return contrast(paint(ground, text), ground);
    });
    return Math.min(...ratios);
  }

  const copies = new Map();
  const pictureFiles = () => images().map((i) => i.src).filter((s) => s.startsWith("file:"));
  async function load(sources) {
    for (const { src } of images()) {
      const copy = Object.assign(new Image(), { src: sources[src] ?? src });
      await copy.decode();
      copies.set(src, copy);
    }
  }

  // The ground is the commonest colour, and the ink what stands out from it most.
  function imageContrast(image) {
    const [w, h] = [box(image).width, box(image).height].map(Math.ceil);
    const sheet = canvas(w, h);
    sheet.imageSmoothingEnabled = false; // a sample of the pixels, not a blur of them
    sheet.filter = style(image).filter;
    sheet.drawImage(copies.get(image.src), 0, 0, w, h);
    const counts = new Map();
    const pixels = new Uint32Array(sheet.getImageData(0, 0, w, h).data.buffer);
    for (let start = 0, end = 0; start < pixels.length; start = end) {
      while (pixels[end] === pixels[start]) end++; // a plot is mostly long runs
      counts.set(pixels[start], (counts.get(pixels[start]) ?? 0) + end - start);
    }
    const [page, strength] = [backdrop(image), opacity(image)];
    const tones = [...counts].map(([pixel, count]) => {
      const own = [...new Uint8Array(Uint32Array.of(pixel).buffer)];
      return { count, alpha: own[3], seen: over(page, own, strength) };
    });
    const ground = tones.reduce((x, y) => (y.count > x.count ? y : x));
    for (const tone of tones) tone.ratio = contrast(tone.seen, ground.seen);
    tones.sort((x, y) => y.ratio - x.ratio);
    const reached = (sorted, pixels) => sorted.find((t) => (pixels -= t.count) <= 0)?.ratio ?? 1;
    const ink = reached(tones, w * h * 0.0005);
    if (ground.alpha === 255) return ink;
    // With no card of its own, bright lines must not excuse labels that sink into the page.
    const solid = tones.filter((t) => t.alpha === 255).reverse();
    const faintest = reached(solid, 0.02 * solid.reduce((sum, t) => sum + t.count, 0));
    return faintest < 1.5 ? faintest : ink;
  }

  const contrasts = () =>
    [...drawings().map((e) => [e, drawingContrast(e)]), ...images().map((e) => [e, imageContrast(e)])]
      .filter(([, ratio]) => ratio < CONTRAST)
      .map(([e, ratio]) => `${name(e)}: ${ratio.toFixed(1)} to 1`);

  return { unfold, links, texts, sphinxErrors, overflows, pictures, pictureFiles, load, contrasts };
})();
