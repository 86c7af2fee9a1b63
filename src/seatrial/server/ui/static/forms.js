// Adds, moves and removes a form's rows in place. Without this, each of those buttons loads the page again.
(() => {
  "use strict";

  // The server draws the new row. Nothing else is taken from its page, so all that is typed meanwhile stays.
  async function add(form, button) {
    const rows = button.closest(".rows");
    const body = new URLSearchParams([...new FormData(form, button)].filter(([, value]) => typeof value === "string"));
    const { load, parsed } = window.Seatrial;
    const page = await parsed(await load(form.getAttribute("action"), { method: "POST", body }));
    const row = page.querySelector(".entry[autofocus]");
    if (!row) throw new Error(page.querySelector("[role=alert]")?.textContent || "The server refused.");
    row.removeAttribute("autofocus");
    rows.querySelector(":scope > ol").append(row);
    button.closest(".adders > details")?.removeAttribute("open");
    (row.querySelector("input:not([type=hidden]), textarea, select, .add") ?? row).focus();
  }

  function complain(button, text) {
    const rows = button.closest(".rows");
    rows.querySelector(":scope > [role=alert]")?.remove();
    if (text) rows.append(Object.assign(document.createElement("p"), { className: "mistake", role: "alert", textContent: text }));
  }

  // The server would refuse it before it has all arrived, which a browser shows as a broken connection.
  addEventListener("change", ({ target }) => {
    if (!target.dataset.limitMb) return;
    const inputs = [...target.form.querySelectorAll("[data-limit-mb]")];
    const size = inputs.flatMap((input) => [...input.files]).reduce((sum, file) => sum + file.size, 0);
    const limit = Number(target.dataset.limitMb);
    inputs[0].setCustomValidity(size > limit * 2 ** 20 ? `These files are larger than the limit of ${limit} MB.` : "");
  });

  addEventListener("submit", (event) => {
    const button = event.submitter;
    if (button?.name !== "rows") return;
    event.preventDefault();
    const row = button.closest(".entry");
    if (button.value.startsWith("add ")) {
      complain(button, "");
      add(event.target, button).catch((error) => complain(button, `No row was added. ${error.message}`));
    } else if (button.value.startsWith("up ")) {
      row.after(row.previousElementSibling);
    } else {
      const rows = row.closest(".rows");
      row.remove();
      rows.querySelector(":scope > .adders button")?.focus({ preventScroll: true });
    }
  });
})();
