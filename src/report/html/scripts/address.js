// The state as a fragment, such as `#cause=2&suspect=src/lib.rs:58:9&test=tests::leap_year`.
//
// It holds names and not ranks, so that a link still leads to the same code after another run.
// Its values are only ever compared with the page's own.

function addressOf({ cause, item, place, test, step }) {
  const fields = {
    cause: cause.number,
    suspect: item?.key,
    at: place && `${place.file.path}:${place.first}`,
    test: test?.key,
    step: step && test.steps.indexOf(step) + 1,
  };
  const escaped = (value) => encodeURIComponent(value).replaceAll("%2F", "/").replaceAll("%3A", ":");
  const present = Object.entries(fields).filter(([, value]) => value);
  return `#${present.map(([name, value]) => `${name}=${escaped(value)}`).join("&")}`;
}

// Whatever the page does not have falls back to what it shows at first.
function stateAt(address) {
  const fields = new URLSearchParams(address.slice(1));
  const numbered = (items, name) => items.find((_, index) => `${index + 1}` === fields.get(name));
  const itemIn = (cause) => cause?.items.find((item) => item.key === fields.get("suspect"));
  const test = tests.find((test) => test.key === fields.get("test")) ?? null;
  const named = numbered(causes, "cause");
  // Another run may number its causes differently, so the test and the suspect count for more.
  const cause = test?.cause ?? [named, ...causes].find(itemIn) ?? named ?? causes[0] ?? noCause;
  const place = placeNamed(fields.get("at") ?? "");
  const item = itemIn(cause) ?? (place && !fields.has("suspect") ? null : cause.firstItem);
  return { cause, item, place, test, step: numbered(test?.steps ?? [], "step") ?? null };
}

function placeNamed(name) {
  const [, path, digits] = name.match(/^(.*):(\d+)$/s) ?? [];
  const [file, line] = [files.find((file) => file.path === path), Number(digits)];
  return file && line >= 1 && line <= linesOf(file).length ? { file, first: line, last: line } : null;
}

function writeAddress(address, replaces) {
  try {
    history[replaces ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // Browsers refuse this in sandboxed frames and when it comes too often. The page works without.
  }
}
