import assert from "node:assert/strict";
import test from "node:test";
import { click, follow, isInSight, open, page, press, text } from "./reader.js";

test("picking a suspect shows its reasons and scrolls to it, sideways too", async () => {
  for (const width of [1440, 800]) {
    // A chosen test must not hide the reasons.
    await open("shapes", { width, fragment: "#test=stepwise" });
    for (const [rank, code] of [["#2", /^pub fn area/], ["#1", /^width/]]) {
      await click(".item", rank);
      assert.equal(await text("#reasons-title"), `Why ${rank}`);
      assert.match(await text("#source .chosen"), code);
      for (const part of ["#source .chosen", "#source .marked .number", "#reasons .card"]) {
        assert.ok(await isInSight(part), `${part} of ${rank} at ${width}`);
      }
    }
    assert.ok(await page.$eval("#source", (pane) => pane.scrollLeft > 0 && pane.scrollTop > 0));
  }
});

test("the ranking scrolls to the suspect of a link", async () => {
  await open("calendar-probed");
  const place = await page.$eval(".item:last-child", (row) => (row.click(), location.hash));
  await open("calendar-probed", { fragment: place });
  assert.ok(await isInSight(".item:last-child[aria-current=true]"));
});

test("a long name keeps its end", async () => {
  await open("shapes", { width: 800 });
  const names = await page.$$eval("#causes .tail", (boxes) => boxes.map((box) => {
    const [outer, inner] = [box, box.firstChild].map((node) => node.getBoundingClientRect());
    return { name: box.textContent, losesStart: inner.left < outer.left, keepsEnd: inner.right <= outer.right + 1 };
  }));
  const long = names.filter(({ name }) => name.includes("oblong"));
  assert.equal(long.length, 2);
  assert.ok(long.every(({ losesStart, keepsEnd }) => losesStart && keepsEnd), JSON.stringify(long));
});

// Runs in the page. Only the source may need scrolling sideways.
function overflowing() {
  const { clientWidth } = document.documentElement;
  const isTooWide = (node) => node.scrollWidth > node.clientWidth + 1;
  const isOffScreen = (node) => {
    const { left, right } = node.getBoundingClientRect();
    return left < 0 || right > clientWidth;
  };
  return [
    ...document.querySelectorAll("html, h2, .tab, .caption, #notes, .scroll:not(#source)").values().filter(isTooWide),
    ...document.querySelectorAll("header *, section, button, input, canvas, dialog").values().filter(isOffScreen),
  ].map((node) => node.outerHTML.slice(0, 100));
}

// Runs in the page: finds the text whose contrast is under 4.5, by the formula of WCAG 2.
function contrasts() {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = Array.from(pen.getImageData(0, 0, 1, 1).data, (byte) =>
      byte / 255 <= 0.04045 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const all = [...document.querySelectorAll("header *, nav *, #notes *, main *")].filter(hasText).map((node) => {
    const styles = [];
    for (let at = node; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
    const backgrounds = styles.map((style) => style.backgroundColor);
    const [back, front] = [luminance(backgrounds), luminance([...backgrounds, styles.at(-1).color])];
    return {
      text: node.textContent,
      isShaded: Boolean(node.closest("#source .shaded")),
      isFaded: styles.some((style) => style.opacity !== "1"),
      ratio: (Math.max(back, front) + 0.05) / (Math.min(back, front) + 0.05),
    };
  });
  return {
    background: getComputedStyle(document.body).backgroundColor,
    hasShades: all.some(({ isShaded }) => isShaded),
    faint: all.filter(({ ratio, isFaded }) => isFaded || !(ratio >= 4.5)),
  };
}

// Between them, these have every kind of token on the strongest shade, and every kind of row.
const VIEWS = {
  shapes: ["#cause=1", "#test=stepwise&step=1", "#suspect=src/lib.rs:1:1&test=square"],
  "calendar-probed": ["#suspect=lead", "#suspect=experiments&test=tests::parses_a_date"],
  failing: ["#test=stepwise"],
  input: ["#suspect=src/limit.txt:1:1", "#suspect=src/lib.rs:1:1"],
};

for (const [name, fragments] of Object.entries(VIEWS)) {
  test(`${name} fits 800 pixels, and its text meets WCAG AA in both themes`, async () => {
    await open(name, { width: 800 });
    const themesWithShades = new Set();
    for (const fragment of fragments) {
      await follow(fragment);
      assert.deepEqual(await page.evaluate(overflowing), [], fragment);
      for (let turn = 0; turn < 2; turn++) {
        await press("t");
        const { background, hasShades, faint } = await page.evaluate(contrasts);
        assert.deepEqual(faint, [], `${fragment} on ${background}`);
        if (hasShades) themesWithShades.add(background);
      }
    }
    assert.equal(themesWithShades.size, 2);
  });
}
