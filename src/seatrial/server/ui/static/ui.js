// Keeps pages current in place, and says so when it cannot.
(() => {
  "use strict";
  const EVERY_MS = 1000;
  const PATIENCE_MS = 10000;

  function warn(text) {
    const notice = document.getElementById("stale");
    if (notice.textContent !== text) notice.textContent = text;
    notice.hidden = !text;
  }

  // Throws an error whose message is for the reader.
  async function load(url, options = {}) {
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (new URL(response.url).pathname.endsWith("/sign-in")) throw new Error("You are signed out. Reload to sign in.");
    if (!response.ok && !options.method) throw new Error(`The server answered ${response.status}.`);
    return response;
  }

  const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

  // Repeats the step until it returns false. A failure is shown, and tried again: a run outlives a restart.
  async function poll(step) {
    try {
      const again = document.hidden || (await step());
      warn("");
      if (again === false) return;
    } catch (error) {
      warn(`This page is not up to date. ${error.message}`);
    }
    setTimeout(poll, EVERY_MS, step);
  }

  // Makes the node like the fresh one and keeps every node that it can, so that focus and selection stay.
  function morph(node, fresh) {
    if (node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
    if (!(node instanceof Element)) return void (node.data !== fresh.data && (node.data = fresh.data));
    for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    const keyed = [...fresh.children].some((child) => child.id);
    const wanted = keyed ? [...fresh.children] : [...fresh.childNodes];
    const present = () => (keyed ? node.children : node.childNodes);
    wanted.forEach((child, at) => {
      const old = present()[at];
      if (!old || (keyed && old.id !== child.id)) node.insertBefore(child, old ?? null);
      else morph(old, child);
    });
    while (present().length > wanted.length) present()[wanted.length].remove();
  }

  // [data-watch] names the page that has its fresh form. With [data-then-reload], its end replaces the whole page.
  async function refresh(watched) {
    const address = watched.dataset.watch;
    const fresh = (await parsed(await load(address))).getElementById(watched.id);
    if (!fresh?.dataset.watch && "thenReload" in watched.dataset) location.replace(address);
    else if (fresh) morph(watched, fresh);
    watched.dispatchEvent(new Event("refreshed"));
    return Boolean(fresh?.dataset.watch);
  }

  // The playground's box. The next message can be typed while one is answered, and one that failed comes back.
  function compose(box) {
    const talk = document.getElementById("talk");
    const send = box.form.querySelector("button");
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      send.click();
    });
    if (!talk) return;
    send.disabled = Boolean(talk.dataset.watch);
    if (location.hash === "#composer") addEventListener("load", () => setTimeout(() => box.focus()));
    talk.addEventListener("refreshed", () => {
      if ((send.disabled = Boolean(talk.dataset.watch))) return;
      box.value ||= talk.dataset.unsent;
      if (document.activeElement === box) box.form.scrollIntoView({ block: "nearest" });
    });
  }

  Object.assign(window.Seatrial, { load, morph, parsed, poll });
  addEventListener("DOMContentLoaded", () => {
    for (const watched of document.querySelectorAll("[data-watch]")) setTimeout(poll, EVERY_MS / 2, () => refresh(watched));
    document.querySelectorAll("[data-enter-sends]").forEach(compose);
  });
  // The second click of a double click may land on whatever the first one brought up.
  addEventListener("click", (event) => event.detail > 1 && event.target.closest("button:not([type])") && event.preventDefault(), true);
})();
