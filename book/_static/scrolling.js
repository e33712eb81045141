// Marks each table, picture, formula or output that is wider than its box, for book.css.
"use strict";
addEventListener("DOMContentLoaded", () => {
  const BOXES = [
    ".pst-scrollable-table-container",
    "table.table",
    "a.image-reference",
    "div.math",
    ".cell_output .text_html",
    ".cell_output pre",
  ];
  const boxes = document.querySelectorAll(`.bd-article :is(${BOXES})`);
  const mark = () => {
    const isWide = [...boxes].map((box) => box.scrollWidth > box.clientWidth + 1);
    boxes.forEach((box, n) => box.toggleAttribute("data-scrolls", isWide[n]));
  };
  // The hint changes a box's height, which an observer may not do in its own frame.
  const observer = new ResizeObserver(() => requestAnimationFrame(mark));
  for (const box of boxes) observer.observe(box);
});
