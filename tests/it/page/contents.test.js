import assert from "node:assert/strict";
import test from "node:test";
import { click, fragment, isInSight, open, page, press, text, texts } from "./reader.js";

const canTrace = process.platform === "linux" && process.arch === "x64";

test("the lead, the experiments and the chances are shown", async () => {
  await open("calendar-probed");
  assert.match(await text(".item.code .chance"), /^\d+%$/);
  assert.match(await text("#reasons"), /\d+% chance that this block holds the fault/);
  assert.match(await text("#reasons .experiment"), /^year % 400 != 0 to year % 400 == 0 cures 2 of 2 failures/);
  await click(".item", "lead");
  assert.match(await text("#reasons"), /makes 2 failing tests pass.*\+ +year % 400 == 0/s);
  await click(".item", "110 experiments");
  await click("#reasons .experiment", "28 to 29 cures 1 of 2 failures and breaks 2 of 2 passing tests");
  assert.match(await text("#source .marked"), /2 => 28/);
  assert.ok(await isInSight("#source .marked .number"));
});

test("a test's steps are listed, and each shows what it ran", { skip: !canTrace }, async () => {
  await open("shapes");
  await click("#reasons .entry", "1 of 1 that failed, and 0 of 3 that passed");
  assert.deepEqual(await texts(".step"), [
    "✓1assert_eq!(area(1, 1), 1);",
    "✓2assert_eq!(area(2, 2), 4);",
    "✓3assert_eq!(area(4, 4), 16);",
    "✕4assert_eq!(area(2, 5), 10);ran it",
  ]);
  assert.deepEqual(await texts("#source .chosen.off-path"), []);
  await click(".step", "area(2, 2)");
  assert.match(await text("#source .chosen.off-path"), /^width/);
  assert.match(await fragment(), /&test=stepwise&step=2$/);
});

test("a changed input is a suspect", async () => {
  await open("input");
  assert.match(await text(".item[aria-current=true]"), /src\/limit\.txt:1/);
  assert.match(await text("#reasons"), /src\/limit\.txt:1:1Changed /);
  await press("j");
  assert.equal(await text("#source-path"), "src/lib.rs");
});

test("the ranking follows --granularity", async () => {
  const expected = {
    line: ["5 lines", "src/lib.rs:156"],
    function: ["1 function", "demo::area"],
    file: ["1 file", "src/lib.rs"],
  };
  for (const [unit, [count, suspect]] of Object.entries(expected)) {
    await open(unit);
    assert.deepEqual(await texts("#flags code"), [`--granularity ${unit}`]);
    assert.equal(await text("#ranking-count"), count);
    await press("j", "n");
    assert.equal((await fragment()).split("&")[1], `suspect=${suspect}`);
    assert.match(await text("#reasons"), new RegExp(`that this ${unit} holds the fault`));
  }
});

test("the page says what --failing left out", async () => {
  await open("failing");
  assert.deepEqual(await texts("#flags code"), ["--failing accent"]);
  assert.deepEqual(await texts("#causes .tab"), ["Cause 11 failure", "Not ranked3 failures"]);
  assert.ok((await texts("#tests .row")).includes("✕stepwiseleft out by --failing"));
  assert.ok(await page.$(".tile[aria-label^='demo::area: Run by '][aria-label$='whose failure is not ranked']"));
});

test("every cause's failures are in view, and lead to their cause", async () => {
  await open("assorted", { width: 800 });
  for (let cause = 1; cause <= 5; cause++) assert.ok(await isInSight(`.cause:nth-child(${cause}) .row`));
  await click("#causes .row", "a_worker_takes_the_only_job");
  assert.equal(await text("#source-path"), "src/queue.rs");
  assert.match(await text("#tests pre"), /attempt to subtract with overflow/);
  await press("n");
  assert.equal(await text("#source-path"), "src/settings.rs");
});

test("search covers every test, and says when nothing matches", async () => {
  await open("shapes");
  const search = async (words) => {
    await press("/", "Escape", "/");
    await page.keyboard.type(words);
    return texts("#tests .row");
  };
  assert.deepEqual(await search("ACC"), ["✕accentcause 2"]);
  assert.deepEqual(await search("slo"), ["·slowignored"]);
  assert.deepEqual(await search("<b>"), []);
  assert.match(await text("#tests"), /^No test matches “<b>”/);
  assert.deepEqual(await search("squ"), ["✓square"]);
  await press("Enter");
  assert.match(await text("#tests"), /The output of passing tests is not kept/);
});

test("the map says which cause's test ran a function", async () => {
  await open("shapes");
  assert.deepEqual(await page.$$eval(".tile.function", (tiles) => tiles.map((tile) => tile.ariaLabel)), [
    "demo::area: Its best block is #1",
    "demo::initial: Run by a failing test of cause 2",
    "demo::unused: No failing test ran it",
  ]);
  await page.click(".tile[aria-label^='demo::initial']");
  assert.match(await text("#reasons"), /Run by a failing test of cause 2/);
  assert.match(await text("#source .marked"), /pub fn initial/);
  await click("#reasons button", "Show it in cause 2");
  assert.equal(await text("#source .chosen"), "&name[..1]");
});

test("markup in source and output stays text", async () => {
  await open("shapes", { fragment: "#test=accent" });
  for (const pane of ["#source", "#tests"]) assert.ok((await text(pane)).includes("</script><img src=x>"));
  assert.equal(await page.$("img"), null);
});
