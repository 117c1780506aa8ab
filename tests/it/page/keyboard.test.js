import assert from "node:assert/strict";
import test from "node:test";
import { fragment, isInSight, open, page, press, text } from "./reader.js";

const focused = () => page.evaluate(() => document.activeElement.id || document.activeElement.ariaLabel);

test("the grid works by keyboard", async () => {
  await open("calendar-probed");
  await press("g");
  assert.match(await text("#grid-caption"), /^tests::(counts_the_year_2000|steps_into_march_1900)ran #1$/);
  await press("PageDown");
  assert.match(await text("#grid-caption"), /did not run #1$/);
  await press("End", "ArrowRight", "ArrowLeft", "ArrowDown");
  const [name, rank] = [await text("#grid-caption .tail"), (await text("#grid-caption")).match(/#\d+$/)[0]];
  assert.notEqual(rank, "#1");
  assert.equal(await fragment(), "");
  await press("Enter");
  assert.ok((await fragment()).endsWith(`&test=${name}`));
  assert.ok((await text("#reasons-title")).startsWith(`Why ${rank}`));
  assert.equal(await focused(), "grid");
});

test("the map works by keyboard", async () => {
  await open("calendar-probed");
  await press("g", "Tab");
  const all = await page.$$eval(".tile.function", (tiles) => tiles.map((tile) => tile.ariaLabel));
  for (const label of all) {
    assert.equal(await focused(), label);
    await press("ArrowRight");
  }
  await press("Home", "ArrowDown");
  const label = await focused();
  assert.notEqual(label, all[0]);
  await press("Enter");
  assert.ok(label.startsWith(`${await text("#reasons b")}: `));
  assert.equal(await focused(), label);
  assert.ok(await isInSight("#source .chosen"));
});
