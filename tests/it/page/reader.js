// Uses the pages in the folder `FAULTLOC_PAGES` as a reader would, in the browser `FAULTLOC_BROWSER`.

import assert from "node:assert/strict";
import path from "node:path";
import { after, afterEach } from "node:test";
import { pathToFileURL } from "node:url";
import { launch } from "./browser.js";

const browser = await launch(process.env.FAULTLOC_BROWSER);
export const page = await browser.newPage();
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));
afterEach(() => assert.deepEqual(errors.splice(0), []));
after(() => browser.close());

let visits = 0;

export async function open(name, { fragment = "", width = 1440 } = {}) {
  const file = pathToFileURL(path.join(process.env.FAULTLOC_PAGES, `${name}.html`));
  if (page.viewport().width !== width) await page.setViewport({ width, height: 860 });
  // Without a new query, going to another fragment would not load the page again.
  await page.goto(`${file}?${++visits}${fragment}`);
  await started();
}

export const started = () => page.waitForFunction(() => document.querySelector("#ranking > *"));
export const texts = (selector) =>
  page.evaluate((selector) => Array.from(document.querySelectorAll(selector), (node) => node.textContent), selector);
export const text = (selector) => page.evaluate((selector) => document.querySelector(selector).textContent, selector);
export const fragment = () => page.evaluate(() => decodeURIComponent(location.hash));

export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

// Clicks the first match of `selector` that holds `words`.
export async function click(selector, words) {
  const node = await page.evaluateHandle((selector, words) =>
    [...document.querySelectorAll(selector)].find((node) => node.textContent.includes(words)), selector, words);
  assert.ok(node.asElement(), `no ${selector} holds ${words}`);
  await node.click();
}

// Follows a link within the page, to an address other than the present one.
export function follow(fragment) {
  return page.evaluate((fragment) => new Promise((resolve) => {
    addEventListener("hashchange", () => resolve(), { once: true });
    location.hash = fragment;
  }), fragment);
}

// Goes back or forward, and waits until the page has heard of it.
export function travel(steps) {
  return page.evaluate((steps) => new Promise((resolve) => {
    addEventListener("popstate", () => resolve(), { once: true });
    history.go(steps);
  }), steps);
}

// Whether a reader can see both ends of the first match, with nothing scrolled away or on top.
export function isInSight(selector) {
  return page.evaluate(async (selector) => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const node = document.querySelector(selector);
    const { left, right, top, height } = node.getBoundingClientRect();
    return [left + 2, right - 2].every((x) => node.contains(document.elementFromPoint(x, top + height / 2)));
  }, selector);
}
