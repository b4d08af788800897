// Keeps the pages current, at home in Airflow's frame, and carries out their buttons.

const REFRESH_MS = 5000;
const STALE_AFTER_MS = 10000;
const TIMEOUT_MS = 45000;
const TYPING_MS = 250;
const airflow = window.frameElement?.ownerDocument;
const dialog = document.querySelector("dialog");

function followTheme() {
  const { classList } = airflow.documentElement;
  document.documentElement.style.colorScheme = classList.contains("dark") ? "dark" : "light";
}

// Airflow keeps the chosen zone as JSON. Without one, it uses the browser's.
function clockFormat() {
  const style = { dateStyle: "short", timeStyle: "long" };
  try {
    const timeZone = JSON.parse(localStorage.getItem("timezone")) ?? undefined;
    return new Intl.DateTimeFormat("sv-SE", { ...style, timeZone });
  } catch {
    return new Intl.DateTimeFormat("sv-SE", style);
  }
}

function showTimes(root) {
  const format = clockFormat();
  for (const time of root.querySelectorAll("time")) {
    time.textContent = format.format(new Date(time.dateTime));
  }
}

function say(id, text) {
  Object.assign(document.getElementById(id), { textContent: text, hidden: !text });
}

// Changes only what differs, so that focus, selection, scroll and typed text survive.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  const unused = new Set(old.childNodes);
  const children = [...fresh.childNodes].map((child) => {
    const twin = [...unused].find((it) => it.nodeName === child.nodeName && it.id === child.id);
    if (twin) update(twin, child);
    unused.delete(twin);
    return twin ?? child;
  });
  unused.forEach((child) => child.remove());
  // A node that is moved loses the focus, so the others move around it.
  const focused = children.find((child) => child.contains(document.activeElement));
  let next = null;
  for (const child of children.reverse()) {
    const isPlaced = child.parentNode === old && child.nextSibling === next;
    if (child !== focused && !isPlaced) old.insertBefore(child, next);
    next = child;
  }
}

async function load(url, options = {}) {
  const answer = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options });
  const main = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  if (!main) throw new Error(`it answered ${answer.status}`);
  return { main, ok: answer.ok };
}

let latest = 0;
let timer;

async function refresh() {
  const turn = ++latest;
  const isLatest = () => turn === latest;
  const sayStale = (why) => isLatest() && say("stale", `This is out of date. ${why}`);
  const silent = "Airflow's API server does not answer.";
  const slow = setTimeout(sayStale, STALE_AFTER_MS, silent);
  clearTimeout(timer);
  try {
    const { main, ok } = await load(location.href);
    if (ok && isLatest()) {
      showTimes(main);
      update(document.querySelector("main"), main);
      say("stale", "");
    } else {
      sayStale(main.textContent.trim());
    }
  } catch {
    sayStale(silent);
  }
  clearTimeout(slow);
  if (isLatest()) refreshLater();
}

function refreshLater() {
  if (document.querySelector("[data-still]")) return;
  timer = setTimeout(() => (document.hidden ? refreshLater() : refresh()), REFRESH_MS);
}

// Airflow's URL gets the query too, so that a link or a reload shows the same.
function go(search) {
  for (const each of [window, airflow?.defaultView].filter(Boolean)) {
    each.history.replaceState(each.history.state, "", each.location.pathname + search);
  }
  return refresh();
}

async function onClick(event) {
  const link = event.target.closest("a[href]");
  const button = event.target.closest("[data-action], [data-close]");
  if (link?.getAttribute("href").startsWith("?")) {
    event.preventDefault();
    await go(link.search);
    document.getElementById("filters")?.reset();
  } else if (link && airflow) {
    // The frame may not navigate Airflow's window or open another, so Airflow's document does.
    event.preventDefault();
    const { href, target, rel } = link;
    const twin = Object.assign(airflow.createElement("a"), { href, target, rel });
    twin.dispatchEvent(new MouseEvent("click", event));
  } else if (button?.dataset.action) {
    await openForm(button.dataset.action);
  } else if (button) {
    dialog.close();
  }
}

async function ask(url, options) {
  try {
    const { main, ok } = await load(url, options);
    return { ok, form: main.querySelector("form"), text: main.textContent.trim() };
  } catch {
    return { ok: false, text: "Airflow's API server does not answer. Look at the run before you try again." };
  }
}

async function openForm(url) {
  const { form, text } = await ask(url);
  say("done", form ? "" : text);
  if (!form) return;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    event.submitter.disabled = true;
    const headers = { "Content-Type": "application/json", "X-Requested-With": "airflow-kueue" };
    const body = JSON.stringify(Object.fromEntries(new FormData(form)));
    const { ok, text } = await ask(url, { method: "POST", headers, body });
    event.submitter.disabled = false;
    Object.assign(form.querySelector("[role=alert]"), { textContent: text, hidden: ok });
    if (ok) {
      dialog.close();
      say("done", text);
      setTimeout(say, 2 * REFRESH_MS, "done", "");
      refresh();
    }
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}

let typing;

function onFilter(event) {
  const form = event.target.closest("#filters");
  if (!form) return;
  event.preventDefault();
  clearTimeout(typing);
  typing = setTimeout(() => {
    const given = [...new FormData(form)].filter(([, value]) => value);
    if (form.checkValidity()) go(given.length ? `?${new URLSearchParams(given)}` : "");
  }, TYPING_MS);
}

if (airflow) {
  followTheme();
  new MutationObserver(followTheme).observe(airflow.documentElement, { attributeFilter: ["class"] });
  if (airflow.location.search && !location.search) location.replace(airflow.location.search);
}
showTimes(document);
addEventListener("storage", () => showTimes(document));
document.addEventListener("click", onClick);
document.addEventListener("input", onFilter);
document.addEventListener("submit", onFilter);
refreshLater();
