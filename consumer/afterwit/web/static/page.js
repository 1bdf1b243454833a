// The page works without this. It adds keys, a guard against deciding twice, and news of later turns.

const root = document.body.dataset.root;
const POLL_MS = 2000;
const PATIENCE_MS = 10_000;

// The first release's links were #SHELF/ID.
function followOldLink() {
  const [, shelf, id] = location.hash.match(/^#(queue|active|people|candidates|closed)(?:\/([\w-]*))?$/) ?? [];
  if (shelf) location.replace(root + (id ? `lessons/${id}` : `lessons?shelf=${shelf}`));
}
followOldLink();
addEventListener("hashchange", followOldLink);

function moveInList(step) {
  const rows = [...document.querySelectorAll(".row-title")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (event.key === "Escape") return event.target.blur();
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) return event.preventDefault();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") return moveInList(event.key === "j" ? 1 : -1);
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target || event.repeat) return;
  event.preventDefault();
  target.click();
  (target.matches("summary") ? target.parentElement.querySelector("textarea") : target.matches("input") && target)?.focus?.();
});

for (const form of document.querySelectorAll("form.decision")) {
  // The second click of a double click can land on the next page.
  form.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  });
  form.addEventListener("submit", (event) => {
    if (form.querySelector("[aria-busy]")) return event.preventDefault();
    event.submitter.ariaBusy = "true";
    // The save may be stopped, or the page come back by Back.
    const release = () => (event.submitter.ariaBusy = null);
    addEventListener("pageshow", release, { once: true });
    setTimeout(release, 10_000);
  });
  // Enter ends the typing, so that the next key decides.
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("input")) event.target.blur();
  });
}

// Arrow keys change a closed list at each step, so only a choice by pointer applies itself.
for (const form of document.querySelectorAll("form[data-applies-itself]")) {
  let byPointer = false;
  form.addEventListener("pointerdown", () => (byPointer = true));
  form.addEventListener("keydown", () => (byPointer = false));
  form.addEventListener("change", (event) => byPointer && event.target.matches("select") && form.requestSubmit());
}

for (const field of document.querySelectorAll("[data-limit]")) {
  const note = document.getElementById(field.getAttribute("aria-describedby"));
  const count = () => {
    const length = [...field.value.trim().replace(/\s+/g, " ")].length;
    const excess = length - field.dataset.limit;
    note.textContent = `${length} of ${field.dataset.limit} characters${excess > 0 ? `: ${excess} too many` : ""}.`;
    note.className = excess > 0 ? "too-long" : "muted";
  };
  field.addEventListener("input", count);
  count();
}

for (const button of document.querySelectorAll("[data-copies]")) {
  const source = document.getElementById(button.dataset.copies);
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(source);
    // Over plain HTTP, a page has no clipboard.
    const isCopied = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
    button.textContent = isCopied ? "Copied" : "Selected: copy it now";
  });
}

const news = document.querySelector("[data-turn-count]");

function say(text) {
  if (news.textContent !== text) news.textContent = text;
  news.hidden = !text;
}

// A finger hovers over nothing, so on a phone a list is never known to be unattended.
function canReload() {
  const isUntouched = !scrollY && document.activeElement === document.body && !document.querySelector(".list:hover");
  const hasPointer = matchMedia("(hover: hover) and (min-width: 42rem)").matches;
  return "atOnce" in news.dataset && isUntouched && (hasPointer || !document.querySelector(".list"));
}

async function lookForNews() {
  if (!document.hidden) {
    const reply = await fetch(`${root}turn-count`, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
    const more = (reply?.ok ? await reply.json().catch(() => NaN) : NaN) - news.dataset.turnCount;
    news.classList.toggle("bad", Number.isNaN(more));
    if (reply?.status === 403) say("You are signed out, so new turns are not shown. Sign in");
    else if (Number.isNaN(more)) say("The server does not answer, so this page may be out of date");
    else if (more > 0 && canReload()) return location.reload();
    else say(more > 0 ? `Refresh for ${more.toLocaleString("en")} new turn${more > 1 ? "s" : ""}` : "");
  }
  setTimeout(lookForNews, POLL_MS);
}
if (news) setTimeout(lookForNews, POLL_MS);
