// The frame around the pages: navigation, the theme, and keeping the page up to date.

import { Refusal, caller, get, messageOf, send } from "./api.js";
import { auditView } from "./audit.js";
import { openDialog, toast } from "./dialog.js";
import { byId, h, update } from "./dom.js";
import { clock, sentence } from "./format.js";
import { incidentView } from "./incident.js";
import { incidentsView } from "./incidents.js";
import { listenForKeys, showShortcuts } from "./keys.js";
import { poll } from "./live.js";
import { followLog } from "./logs.js";
import { overviewView } from "./overview.js";
import { queueView } from "./queue.js";
import { sandboxesView } from "./sandboxes.js";
import { targetsView } from "./targets.js";
import { button, empty, notice } from "./widgets.js";

const PAGES = [
  { page: "queue", title: "Queue", key: "q", view: queueView },
  { page: "overview", title: "Overview", key: "o", view: overviewView },
  { page: "incidents", title: "Incidents", key: "i", view: incidentsView },
  { page: "targets", title: "Targets", key: "t", view: targetsView },
  { page: "sandboxes", title: "Sandboxes", key: "s", view: sandboxesView },
  { page: "audit", title: "Audit log", key: "l", view: auditView },
];
const THEMES = ["auto", "light", "dark"];

const view = byId("view");
let theme = remembered("theme") ?? "auto";
/** Why the page may be out of date, or "". */
let trouble = "";
/** When the page on the screen was fetched; 0 if there is none. */
let shownAt = 0;
let shownPath = "";
let latestLoad = 0;

/** A browser may refuse storage. @param {string} name @param {string} [value] */
function remembered(name, value) {
  try {
    if (value) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

/** @returns {Route} */
function currentRoute() {
  const [path, query] = location.hash.split("?");
  const [, page, id = ""] = path.split("/");
  return { page: page || "queue", id, query: new URLSearchParams(query) };
}

function nextTheme() {
  theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
  remembered("theme", theme);
  drawFrame();
}

const logOut = () =>
  send("DELETE", "/session").then(
    () => location.reload(),
    (error) => toast(messageOf(error)),
  );

function drawFrame() {
  const route = currentRoute();
  const waiting = caller.projects.reduce((sum, project) => sum + project.waiting, 0);
  const name = route.id ? `#${route.id}` : PAGES.find(({ page }) => page === route.page)?.title;

  document.documentElement.dataset.theme = theme;
  document.title = `${waiting ? `(${waiting}) ` : ""}${name ?? "Not found"} · darn`;
  update(byId("top"), [
    button("Skip to the page", () => view.focus(), { kind: "skip" }),
    h("a.brand", { href: "#/queue" }, h("img", { src: "/console/icon.svg", alt: "" }), "darn"),
    h(
      "nav",
      {},
      PAGES.map(({ page, title }) =>
        h(
          "a",
          { href: `#/${page}`, "aria-current": page === route.page ? "page" : null },
          title,
          page === "queue" && waiting > 0 && h("span.badge.warn", {}, waiting),
        ),
      ),
    ),
    h(
      "div.account",
      {},
      h(
        "span.connection",
        { class: trouble ? "bad" : shownAt ? "good" : "idle" },
        trouble ? "Not live" : shownAt ? "Live" : "Loading",
      ),
      h("button.quiet", { type: "button", "aria-keyshortcuts": "t", onclick: nextTheme }, `Theme: ${theme}`),
      button("Keys", () => showShortcuts(PAGES), { kind: "quiet keys", key: "?" }),
      h("bdi.who", {}, caller.session?.name),
      button("Log out", logOut, { kind: "quiet" }),
    ),
  ]);
  update(
    byId("trouble"),
    trouble &&
      notice("bad", `${trouble}. Trying again…`, shownAt > 0 && ` This page is as it was at ${clock(shownAt)}.`),
  );
}

/** @param {unknown} error */
function report(error) {
  trouble = error instanceof Refusal && error.status === 0 ? "Connection lost" : sentence(messageOf(error));
  drawFrame();
}

/** A refusal that asking again will not cure becomes the page. @param {Route} route */
async function content(route) {
  const build =
    route.page === "incidents" && route.id ? incidentView : PAGES.find(({ page }) => page === route.page)?.view;
  const back = h("a", { href: "#/queue" }, "Go to the queue.");
  try {
    return build ? await build(route) : empty("There is no such page", back);
  } catch (error) {
    if (!(error instanceof Refusal) || ![400, 403, 404, 409].includes(error.status)) throw error;
    return empty(sentence(error.message), back);
  }
}

/** While a dialog is open the page beneath it stands still. */
async function load() {
  const mine = ++latestLoad;
  [caller.session, caller.projects] = await Promise.all([get("/session"), get("/projects")]);
  const page = openDialog ? await openDialog.recheck() : await content(currentRoute());
  if (mine !== latestLoad) return;
  if (page && !openDialog) {
    update(view, page);
    followLog(view);
    view.removeAttribute("aria-busy");
    shownAt = Date.now();
  }
  trouble = "";
  drawFrame();
}

const refresh = () => load().catch(report);

function navigate() {
  const { page, id, query } = currentRoute();
  const path = `${page}/${id}/${query.get("before")}/${query.get("candidate")}`;
  if (path !== shownPath) {
    document.querySelector("dialog")?.close();
    update(view, h("p.loading", { "data-key": "loading" }, "Loading…"));
    followLog(view);
    if (shownPath) view.focus({ preventScroll: true });
    scrollTo(0, 0);
    [shownPath, shownAt] = [path, 0];
  }
  view.setAttribute("aria-busy", "true");
  drawFrame();
}

/** The cursor is taken before the page is fetched, so no change falls between the two. */
function keepLive() {
  let cursor = "";
  return poll(async (signal) => {
    const after = trouble ? "" : cursor;
    cursor = "";
    const news = await get("/events", { after, wait: 25 }, signal);
    await load();
    cursor = news.cursor;
    return true;
  }, report);
}

addEventListener("hashchange", () => {
  navigate();
  refresh();
});
addEventListener("darn-refresh", refresh);
addEventListener("offline", () => report(new Refusal(0, "offline")));
addEventListener("online", refresh);
listenForKeys(PAGES);
navigate();
keepLive();
