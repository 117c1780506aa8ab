// Builds elements. Text from the run or the address only ever enters the document as text nodes.

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// Children that are false or missing are left out.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child));
  return node;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

// A name that loses its start where it does not fit, since names and paths differ at their ends.
function tail(text, className = "") {
  const name = Object.assign(element("bdi", "", text), { dir: "ltr" });
  return Object.assign(element("span", `tail ${className}`, name), { title: text });
}

// A name in full, which breaks between its segments.
function fullName(text) {
  return element("b", "mono", ...text.split(/(?<=::|\/)/).flatMap((segment) => [segment, element("wbr", "")]));
}

// `pieces` are words and code in turn.
const withCode = (pieces) => pieces.map((piece, index) => (index % 2 ? element("code", "", piece) : piece));

// One of the report's sentences, which have their code between backticks.
function prose(text) {
  const pieces = capitalised(text).split("`");
  return pieces.length % 2 ? withCode(pieces) : [capitalised(text)];
}

function shaded(node, shade) {
  node.classList.add("shaded");
  node.style.setProperty("--shade", shade.toFixed(2));
  return node;
}

// Rows for the first `count` of `items`, and a button for the next ones. `showUpTo` adds rows too.
function pagedList(items, count, render) {
  const list = element("div", "");
  let shown = 0;
  const more = button("action more", () => {
    const firstNew = shown;
    list.showUpTo(shown + Math.max(count, 100));
    const row = list.children[firstNew];
    (row.querySelector("button") ?? row).focus({ preventScroll: true });
  });
  list.showUpTo = (end) => {
    if (end <= shown) return;
    more.remove();
    for (; shown < Math.min(end, items.length); shown++) list.append(render(items[shown], shown));
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    if (shown < items.length) list.append(more);
  };
  list.showUpTo(count);
  return list;
}

// Keeps the focus in the pane if it was there, so that the keyboard does not start from the top.
function refill(pane, ...children) {
  const hadFocus = pane.contains(document.activeElement);
  pane.replaceChildren(...children.filter((child) => child));
  pane.scrollTop = 0;
  if (hadFocus) pane.focus({ preventScroll: true });
}

// Unlike `scrollIntoView`, this never moves the page around the pane.
function scrollWithin(pane, node) {
  const [outer, inner] = [pane.getBoundingClientRect(), node.getBoundingClientRect()];
  if (inner.top < outer.top) pane.scrollTop += inner.top - outer.top;
  else if (inner.bottom > outer.bottom) pane.scrollTop += Math.ceil(inner.bottom - outer.bottom);
}

// The line under a picture, which says what is pointed at. Without a name, it is left empty.
function caption(id, name, words) {
  byId(id).replaceChildren(...(name ? [tail(name, "mono"), element("span", "clip", words)] : []));
}

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;
