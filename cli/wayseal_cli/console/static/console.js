// Sends forms, and renews the parts of a page that are marked `data-live`. The server draws everything.
"use strict";

const RENEW_MS = 1000;
const BY_SCRIPT = { "Wayseal-Script": "1" };
const byId = (id) => document.getElementById(id);
const live = () => [...document.querySelectorAll("[data-live]")];

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

function say(banner, text) {
  const sentence = text && `${text[0].toUpperCase()}${text.slice(1)}.`;
  if (banner.textContent !== sentence) banner.textContent = sentence;
  banner.hidden = !text;
}

async function ask(url, options) {
  const response = await fetch(url, { headers: BY_SCRIPT, ...options }).catch(() => {
    throw new Error("the console has stopped, or cannot be reached");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Makes `old` look like `fresh` with the fewest changes, so that the focus and any selection stay where they are.
function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh) || old.hasAttribute("aria-busy")) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let at = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const named = child.id && [...old.children].find((each) => each.id === child.id);
    while (named && at && at !== named) at = drop(at);
    if (at && at.nodeName === child.nodeName && at.id === child.id) {
      patch(at, child);
      at = at.nextSibling;
    } else {
      old.insertBefore(child, at);
    }
  }
  while (at) at = drop(at);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// A bundle that was just asked for is saved as soon as it is ready, and once.
function takeBundle() {
  const link = document.querySelector("[data-take]");
  if (link && location.search) {
    history.replaceState(null, "", location.pathname);
    link.click();
  }
}

async function renew() {
  try {
    const page = new DOMParser().parseFromString(await (await ask(location.href)).text(), "text/html");
    for (const part of live()) patch(part, page.getElementById(part.id));
    say(byId("stale"), "");
    takeBundle();
  } catch (error) {
    say(byId("stale"), `this page is out of date: ${error.message}`);
  }
}

async function keepRenewing() {
  const toggle = byId("live");
  while (!(toggle.hidden = !live().length)) {
    await new Promise((resolve) => setTimeout(resolve, RENEW_MS));
    if (!document.hidden && toggle.ariaPressed === "true") await renew();
  }
}

async function send(form) {
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  say(byId("trouble"), "");
  try {
    const { go } = await (await ask(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) })).json();
    // On a page marked `data-stays`, all that an action changes is live, so the focus need not be lost.
    if (go !== location.pathname || !document.querySelector("[data-stays]")) return location.assign(go);
    form.ariaBusy = null;
    await renew();
  } catch (error) {
    form.ariaBusy = null;
    say(byId("trouble"), error.message);
  }
}

addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  send(event.target);
});

// A player says nothing useful when it fails, so the server is asked why.
addEventListener("error", async ({ target }) => {
  if (!target.matches?.("video, audio, img.evidence")) return;
  const note = Object.assign(document.createElement("p"), { className: "banner warn" });
  const why = await ask(target.src, { headers: { ...BY_SCRIPT, Range: "bytes=0-0" } }).then(
    () => "this browser cannot show the record. Its bytes are verified, and can be downloaded",
    (error) => error.message || "the record is empty",
  );
  say(note, why);
  target.replaceWith(note);
}, true);

addEventListener("keydown", (event) => {
  const field = document.querySelector("[role=search] input:not([type=hidden])");
  if (event.key === "/" && field && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    field.focus();
  }
});

addEventListener("DOMContentLoaded", () => {
  byId("theme").addEventListener("click", switchTheme);
  byId("live").addEventListener("click", ({ target }) => (target.ariaPressed = String(target.ariaPressed !== "true")));
  takeBundle();
  keepRenewing();
});
