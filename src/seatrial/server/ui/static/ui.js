// Keeps the part of a page that is marked [data-watch] current, and reloads the page when that mark is gone.
(() => {
  "use strict";
  const EVERY_MS = 1000;

  async function refresh() {
    const watched = document.querySelector("[data-watch]");
    if (!watched) return;
    try {
      const response = document.hidden ? null : await fetch(watched.dataset.watch);
      if (response?.ok) {
        const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-watch]");
        if (!fresh) return location.replace(watched.dataset.watch);
        // Not from under the keyboard, nor over what somebody has typed.
        const inUse = watched.contains(document.activeElement) || [...watched.querySelectorAll("[type=text]")].some((input) => input.value);
        if (!inUse && fresh.textContent !== watched.textContent) watched.replaceWith(fresh);
      }
    } catch {
      // The server is restarting, which a run outlives.
    }
    setTimeout(refresh, EVERY_MS);
  }

  addEventListener("DOMContentLoaded", () => setTimeout(refresh, EVERY_MS / 2));
})();
