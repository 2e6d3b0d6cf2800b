// Conveniences for pages that work without them. All markup comes from the server, which has escaped it.

const REFRESH_MS = 3000;
const SUGGEST_MS = 150;
const FROM_SCRIPT = { "crosstie-script": "true" };

/** @param {Response} response */
async function pageIn(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/**
 * Shows one message in the place of any others, or none.
 * @param {string | null} text
 */
function say(text) {
  const banner = Object.assign(document.createElement("p"), {
    className: "banner bad",
    role: "alert",
    textContent: text,
  });
  document.getElementById("messages")?.replaceChildren(...(text ? [banner] : []));
}

/** Keeps `#live` up to date for as long as the server marks it so, except while the user is at work in it. */
async function followChanges() {
  let [live, isOutOfTouch] = [document.getElementById("live"), false];
  while (live?.hasAttribute("data-live")) {
    await new Promise((resume) => setTimeout(resume, REFRESH_MS));
    if (document.hidden) continue;
    const page = await fetch(location.href, { headers: FROM_SCRIPT })
      .then(pageIn)
      .catch(() => null);
    const fresh = page?.getElementById("live");
    if (!fresh || isOutOfTouch) {
      say(
        fresh ? null : "This page is out of date: the hub does not answer, or your session has ended. Load it again.",
      );
    }
    isOutOfTouch = !fresh;
    const isInUse = live.contains(document.activeElement) || getSelection()?.containsNode(live, true);
    if (fresh && !isInUse && !fresh.isEqualNode(live)) {
      live.replaceWith(fresh);
      live = fresh;
    }
  }
}

/**
 * A page cannot give a file box its file back, so the box stays and the rest of the page changes around it.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function upload(form, button) {
  form.ariaBusy = "true";
  try {
    const response = await fetch(location.href, {
      method: "POST",
      body: new FormData(form, button),
      headers: FROM_SCRIPT,
    });
    const next = response.headers.get("location");
    if (next) return location.assign(next);
    const page = await pageIn(response);
    if (!page.getElementById("messages")) return say("Your session has ended. Sign in in another tab, then try again.");
    for (const part of ["messages", "mapping"].map((id) => page.getElementById(id))) {
      if (part) document.getElementById(part.id)?.replaceWith(part);
    }
    // The session may be a new one.
    const proof = page.querySelector("[name=_proof]");
    if (proof) form.querySelector("[name=_proof]")?.replaceWith(proof);
    if (!response.ok) scrollTo(0, 0);
  } catch {
    say("The file did not get through. It may be too large, or have changed since you chose it. Choose it again.");
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {HTMLInputElement} box */
async function suggest(box) {
  const words = box.value;
  await new Promise((resume) => setTimeout(resume, SUGGEST_MS));
  if (box.value !== words) return;
  const page = await pageIn(await fetch(`${box.dataset.suggest}?${new URLSearchParams({ q: words })}`));
  if (box.value === words) box.list?.replaceChildren(...page.querySelectorAll("body > option"));
}

/** @param {number} step */
function moveInList(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const here = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[here < 0 ? 0 : here + step];
  /** @type {HTMLElement | null | undefined} */
  const first = row?.querySelector("a") ?? row?.querySelector("button, input");
  first?.focus();
}

/**
 * A button's key only moves to it, so that a stray key changes nothing.
 * @param {string} key
 * @returns {boolean} whether the key means anything here
 */
function press(key) {
  /** @type {HTMLElement | null} */
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (control instanceof HTMLAnchorElement) control.click();
  else if (control) control.focus();
  else if (key === "j" || key === "k") moveInList(key === "j" ? 1 : -1);
  else if (key === "x") {
    const tick = document.activeElement?.closest("[data-row]")?.querySelector("[type=checkbox]");
    if (tick instanceof HTMLElement) tick.click();
  } else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  const box =
    event.target instanceof HTMLElement && event.target.closest("input:not([type=checkbox]), textarea, select");
  if (box instanceof HTMLElement) {
    if (event.key === "Escape") box.blur();
  } else if (!event.ctrlKey && !event.metaKey && !event.altKey && press(event.key)) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const [form, question] = [event.target, event.submitter?.dataset.confirm];
  if (question && !confirm(question)) event.preventDefault();
  else if (form instanceof HTMLFormElement && form.hasAttribute("data-upload")) {
    event.preventDefault();
    if (!form.ariaBusy) upload(form, event.submitter);
  }
});

document.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  if (target.hasAttribute("data-submit") && target.form?.checkValidity()) target.form.requestSubmit();
  if (target instanceof HTMLInputElement && target.hasAttribute("data-all")) {
    for (const tick of target.form?.querySelectorAll("[data-row] [type=checkbox]") ?? []) {
      if (tick instanceof HTMLInputElement) tick.checked = target.checked;
    }
  }
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.suggest) suggest(target);
});

/** The demo's link has its token after the `#`, which a browser sends to no server and no log. */
function fillInToken() {
  const [box, token] = [document.getElementById("token"), new URLSearchParams(location.hash.slice(1)).get("token")];
  if (!(box instanceof HTMLInputElement) || !token) return;
  box.value = token;
  history.replaceState(null, "", location.pathname + location.search);
}

fillInToken();
followChanges();
const onward = document.querySelector("[data-continue]");
if (onward instanceof HTMLAnchorElement) location.replace(onward.href);
else if (onward instanceof HTMLElement) onward.click();
