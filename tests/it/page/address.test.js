import assert from "node:assert/strict";
import test from "node:test";
import { click, follow, fragment, open, page, press, started, text, texts, travel } from "./reader.js";

const seen = async () => ({
  cause: await text(".tab[aria-pressed=true] b"),
  suspect: await text("#reasons .card p"),
  test: await texts("#tests .card > p > b"),
});

test("links, reload, Back and Forward keep the cause, suspect and test", async () => {
  await open("assorted");
  const first = await seen();
  await click(".tab", "Cause 2");
  await page.click(".item:nth-child(4)");
  const withoutTest = await seen();
  await click("#tests .row", "spaces_part_words");
  const chosen = await seen();
  assert.equal(chosen.cause, "Cause 2");
  assert.deepEqual(chosen.test, ["lexer::tests::spaces_part_words"]);
  const link = await fragment();
  assert.match(link, new RegExp(`^#cause=2&suspect=${chosen.suspect}:\\d+&test=lexer::tests::spaces_part_words$`));

  await travel(-1);
  assert.deepEqual(await seen(), withoutTest);
  await travel(-2);
  assert.deepEqual(await seen(), first);
  await travel(3);
  assert.deepEqual(await seen(), chosen);
  await page.reload();
  await started();
  assert.deepEqual(await seen(), chosen);
  await open("assorted", { fragment: link });
  assert.deepEqual(await seen(), chosen);
});

test("stepping through suspects by key takes one entry of the history", async () => {
  await open("calendar-probed");
  await press("j", "j", "j");
  assert.notEqual(await fragment(), "");
  await travel(-1);
  assert.equal(await fragment(), "");
});

test("a stale or malformed fragment falls back quietly", async () => {
  await open("assorted");
  const first = await seen();
  const fragments = [
    "#cause=9&suspect=src/gone.rs:1:1&test=gone&step=4",
    "#%E0%A4%A&cause=-1&&==&at=src/lexer.rs:99999",
    "#cause=length&suspect=__proto__&test=<img src=x>",
  ];
  for (const hash of fragments) {
    await press("c");
    await follow(hash);
    assert.deepEqual(await seen(), first, hash);
  }
  await follow("#cause=1&test=units::tests::a_part_rounds_up");
  assert.equal((await seen()).cause, "Cause 5");
});
