// Live updates, chart tips and the upload form. Every page works without them.
"use strict";

const REFRESH_MS = 3000;

/** @param {string} id @returns {HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Whether swapping the page now would take something away from its reader. @returns {boolean} */
function readerIsBusy() {
  const log = document.getElementById("log");
  const focus = document.activeElement;
  return (
    Boolean(String(getSelection())) ||
    (log !== null && log.scrollTop < 0) ||
    (focus !== null && byId("main").contains(focus) && focus.matches(":focus-visible"))
  );
}

/** @param {string} shown The markup now on the page. @returns {Promise<string>} The markup afterwards. */
async function refresh(shown) {
  const response = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(20000) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("main");
  if (fresh === null || fresh.outerHTML === shown || readerIsBusy()) return shown;
  const markup = fresh.outerHTML;
  const opened = [...document.querySelectorAll("details[open]")].map((details) => details.id);
  byId("main").replaceWith(fresh);
  opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  return markup;
}

/** @returns {Promise<void>} */
async function keepFresh() {
  let shown = byId("main").outerHTML;
  while (byId("main").hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (document.hidden) continue;
    try {
      shown = await refresh(shown);
      byId("stale").hidden = true;
    } catch {
      // A wall screen must not go on showing green as if it were current.
      byId("stale").hidden = false;
    }
  }
}

/** @param {Element} target @param {number} x @returns {string} */
function tipText(target, x) {
  const mark = target.closest(".mark, .picture rect");
  const title = mark?.querySelector("title");
  if (mark && title) {
    // Moved, or the browser would show its own tip on top of ours.
    mark.setAttribute("aria-label", title.textContent ?? "");
    title.remove();
  }
  if (mark) return mark.getAttribute("aria-label") ?? "";

  const chart = target.closest("[data-readout]");
  const box = chart?.querySelector(".grid")?.getBoundingClientRect();
  if (!chart || !box) return "";
  const percent = ((x - box.left) / box.width) * 100;
  const peaks = (chart.getAttribute("data-readout") ?? "").trim().split(" ");
  const peak = peaks.filter((peak) => parseFloat(peak) <= percent).pop();
  if (!peak) return "";
  const [, frame, seconds, ms] = peak.split(",");
  return `${ms} ms\nframe ${frame} at ${seconds} s`;
}

/** @param {Element} target @param {number} x @param {number} y @returns {void} */
function showTip(target, x, y) {
  const tip = byId("tip");
  tip.textContent = tipText(target, x);
  tip.hidden = tip.textContent === "";
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(x + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${y + 16}px`;
}

/** Sends the form in place, so that a refusal keeps the chosen file. @param {HTMLFormElement} form @returns {Promise<void>} */
async function upload(form) {
  const response = await fetch(form.action, { method: "POST", body: new FormData(form) });
  if (response.redirected) return location.assign(response.url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector("#problem, main")?.textContent?.trim() || response.statusText);
}

/** @param {HTMLFormElement} form @returns {void} */
function watchUploads(form) {
  const [zone, button, problem] = [byId("file"), byId("send"), byId("problem")];
  for (const kind of ["dragenter", "dragleave", "drop"]) {
    zone.addEventListener(kind, () => zone.classList.toggle("over", kind === "dragenter"));
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const label = button.textContent;
    [button.textContent, button.inert, problem.hidden] = ["Uploading…", true, true];
    upload(form)
      .catch((/** @type {Error} */ error) => {
        [problem.textContent, problem.hidden] = [error.message, false];
        byId("reading").setAttribute("open", "");
      })
      .finally(() => {
        [button.textContent, button.inert] = [label, false];
      });
  });
}

document.addEventListener("pointermove", (event) => {
  if (event.target instanceof Element) showTip(event.target, event.clientX, event.clientY);
});
document.addEventListener("focusin", (event) => {
  if (!(event.target instanceof Element)) return;
  const box = event.target.getBoundingClientRect();
  showTip(event.target, box.right, box.bottom);
});
document.querySelectorAll("form[enctype]").forEach((form) => {
  if (form instanceof HTMLFormElement) watchUploads(form);
});
void keepFresh();
