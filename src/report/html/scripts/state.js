// What is chosen. Every change goes through `show`, which brings all the panes in step.

let state = {
  cause: null,
  // A row of the ranking pane: a suspect, a changed input, the lead or the experiments.
  item: null,
  // Lines to show in place of the item's own.
  place: null,
  test: null,
  step: null,
};
let wasStepping = false;

// A series of `isStepping` changes, as from a held key, takes one entry of the history.
function choose(change, { isStepping = false, scrollsSource = true } = {}) {
  const next = { ...state, ...change };
  if (addressOf(next) !== addressOf(state)) {
    writeAddress(addressOf(next), isStepping && wasStepping);
    wasStepping = isStepping;
  }
  show(next, scrollsSource && "item" in change);
}

const startOf = (cause) => ({ cause, item: cause.firstItem, place: null, test: null, step: null });
const chooseCause = (cause) => choose(startOf(cause));
const chooseItem = (item, options) => choose({ item, place: null }, options);
const choosePlace = (place) => choose({ item: state.item, place });

function chooseTest(test, options) {
  const isOfOtherCause = test?.cause && test.cause !== state.cause;
  choose({ ...(isOfOtherCause && startOf(test.cause)), test, step: null }, options);
}

function followAddress() {
  wasStepping = false;
  show(stateAt(location.hash), true);
}

function show(next, scrollsSource) {
  const before = state;
  state = next;
  const hasChanged = (...names) => names.some((name) => before[name] !== next[name]);
  if (hasChanged("cause")) {
    showNotes();
    showRanking();
  }
  markCauses();
  markRanking(hasChanged("cause", "item"));
  if (hasChanged("cause", "item") || !state.item) showReasons();
  showSource(scrollsSource);
  showTestsPane(hasChanged);
  showMap();
  showGrid();
}

const chosenSuspect = () => (state.item?.kind === "code" ? state.item : null);
const chosenRunner = () => state.step ?? state.test;

function isOffPath(block) {
  const runner = chosenRunner();
  return runner !== null && isKnown(runner, block) && !ran(runner, block);
}

// The change of state that shows a function, at `block` if the cause ranks any of it.
function focusOn(fn, cause, block = cause.bestBlocks.get(fn)) {
  const item = (block && cause.suspectAt(block)) ?? null;
  const line = block?.line ?? fn.first;
  return { item, place: item?.block.fn === fn ? null : { file: fn.file, first: line, last: line } };
}
