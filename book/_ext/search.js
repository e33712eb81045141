// Ranks the book's passages by BM25, in place of Sphinx's search for whole pages.
// PASSAGES comes from search.py; Search, Stemmer and stopwords come from Sphinx.
"use strict";
(() => {
  const SHOWN = 20;
  const WEIGHTS = { title: 4, page: 1, prose: 1, code: 0.25 };
  const FILLER = new Set([
    ...stopwords,
    ..."am can do does from get how i me mean my s so t than what when".split(" "),
    ..."where which who why".split(" "),
  ]);
  const SYNONYMS = [
    "int8 uint8 s8 u8",
    "int4 uint4 s4 u4",
    "int32 s32",
    "fp32 float32 f32",
    "fp16 float16 f16",
    "bfloat16 bf16",
    "fp8 float8 f8 e4m3 e5m2",
    "nchw16c abcd16b",
    "nchw8c abcd8b",
    "nhwc acdb channels_last",
    "conv convolution",
    "gemm matmul",
    "onednn dnnl mkldnn",
  ];
  const BLOCKED_TAG = /^[a-z]*(\d+[a-z])+$/;

  const stemmer = new Stemmer();
  const stems = new Map();
  const stem = (word) => {
    if (!stems.has(word)) {
      const spelt = word.replace(/is(e[ds]?|ing|ation)$/, "iz$1");
      stems.set(word, /[\d_]/.test(word) ? word : stemmer.stemWord(spelt));
    }
    return stems.get(word);
  };
  const WORD = /([\p{L}\p{N}_]+)/gu;
  const words = (text) => text.toLowerCase().match(WORD) ?? [];
  const withParts = (word) => (word.includes("_") ? [word, ...word.split("_")] : [word]);
  // The same for "What is a zero point?", "zero_point" and "zero points".
  const phrase = (text) =>
    words(text.replaceAll("_", " ")).filter((word) => !FILLER.has(word)).map(stem).join(" ");

  // For each term, its weighted count in each passage that has it.
  const counts = new Map();
  for (const passage of PASSAGES) {
    passage.length = 0;
    for (const [part, weight] of Object.entries(WEIGHTS)) {
      for (const term of words(passage[part]).flatMap(withParts).map(stem)) {
        if (!counts.has(term)) counts.set(term, new Map());
        const found = counts.get(term);
        found.set(passage, (found.get(passage) ?? 0) + weight);
        passage.length += weight;
      }
    }
  }
  const usualLength = PASSAGES.reduce((sum, p) => sum + p.length, 0) / PASSAGES.length;

  // The terms that may stand for a typed one, each with its worth.
  function readings(typed) {
    const worth = new Map();
    if (BLOCKED_TAG.test(typed) || (typed.length > 2 && !counts.has(typed))) {
      for (const term of counts.keys()) if (term.includes(typed)) worth.set(term, 0.7);
    }
    for (const line of SYNONYMS) {
      const terms = words(line).map(stem);
      if (terms.includes(typed)) for (const term of terms) worth.set(term, 0.7);
    }
    return worth.set(typed, 1);
  }

  function rank(query, wanted) {
    const scores = new Map();
    for (const worth of wanted) {
      const hits = new Map();
      for (const [term, share] of worth) {
        for (const [passage, count] of counts.get(term) ?? []) {
          const norm = 1.2 * (0.6 + (0.4 * passage.length) / usualLength);
          const hit = (share * count) / (count + norm);
          hits.set(passage, Math.max(hit, hits.get(passage) ?? 0));
        }
      }
      const rarity = Math.log(1 + PASSAGES.length / hits.size);
      for (const [passage, hit] of hits) {
        const [score, matched] = scores.get(passage) ?? [0, 0];
        scores.set(passage, [score + passage.worth * rarity * hit, matched + 1]);
      }
    }
    const name = query.trim().toLowerCase().replace(/^tb\./, "");
    const isNamed = ({ title }) => `.${title.toLowerCase()}`.endsWith(`.${name}`);
    const bonus = (passage, matched) => Math.sqrt(matched) * (isNamed(passage) ? 1.5 : 1);
    const ranked = [...scores]
      .map(([passage, [score, matched]]) => [passage, score * bonus(passage, matched)])
      .sort((a, b) => b[1] - a[1])
      .map(([passage]) => passage);
    // Whoever asks for a term gets the section that teaches it first.
    const asked = phrase(query);
    const lesson = asked && ranked.find(({ defines }) => defines.map(phrase).includes(asked));
    return lesson ? [lesson, ...ranked.filter((other) => other !== lesson)] : ranked;
  }

  // Thirty words from just before the first match. Text is never parsed as HTML.
  function excerpt(passage, wanted) {
    const matches = (piece) =>
      withParts(piece.toLowerCase()).some((w) => wanted.some((x) => x.has(stem(w))));
    const pieces = `${passage.prose} ${passage.code}`.split(WORD);
    const start = Math.max(0, pieces.findIndex(matches) - 16);
    const line = document.createElement("p");
    line.className = "context";
    if (start) line.append("… ");
    for (const piece of pieces.slice(start, start + 60)) {
      if (matches(piece)) line.appendChild(document.createElement("b")).append(piece);
      else line.append(piece);
    }
    if (start + 60 < pieces.length) line.append(" …");
    return line;
  }

  Search.query = (query) => {
    const typed = words(query);
    const telling = typed.filter((word) => !FILLER.has(word));
    const wanted = [...new Set((telling.length ? telling : typed).map(stem))].map(readings);
    // A log holds many tags that the book never spells, but it says how to read them.
    if (typed.some((word) => BLOCKED_TAG.test(word))) wanted.push(new Map([["tag", 0.6]]));
    const found = rank(query, wanted);
    for (const passage of found.slice(0, SHOWN)) {
      const { url, page, title } = passage;
      const link = document.createElement("a");
      link.href = url;
      link.textContent = page === title ? title : `${page} › ${title}`;
      const item = Search.output.appendChild(document.createElement("li"));
      item.append(link, excerpt(passage, wanted));
    }
    document.getElementById("search-progress")?.replaceChildren();
    Search.stopPulse();
    Search.title.textContent = "Results";
    Search.status.textContent = found.length
      ? `The best ${Math.min(SHOWN, found.length)} of ${found.length} matching passages.`
      : "No passage has any of these words.";
  };
})();
