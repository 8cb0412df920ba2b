// Named sandboxes: what they use, and creating, forking and removing them.

import { caller, get, roleLack, send } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { bytes, duration } from "./format.js";
import { badge, button, digest, empty, heading, muted, table } from "./widgets.js";

/** @param {Sandbox} sandbox */
const pathOf = ({ name }) => `/sandboxes/${encodeURIComponent(name)}`;

/** @param {Project[]} projects */
const create = (projects) =>
  ask({
    title: "Create a sandbox",
    body: [
      h("p", {}, "It holds the tip of the project's branch, and is ready once the project's set-up has run."),
      field("Name", { name: "name", required: true }),
      h(
        "label",
        {},
        "Project",
        h(
          "select",
          { name: "project" },
          projects.map(({ name }) => h("option", { value: name }, name)),
        ),
      ),
      field("Remove it after", { name: "ttl", value: "24h", required: true }),
    ],
    confirm: "Create",
    act: async (fields) => `Created ${(await send("POST", "/sandboxes", fields)).name}`,
  });

/** @param {Sandbox} sandbox */
const fork = (sandbox) =>
  ask({
    title: `Fork ${sandbox.name}`,
    body: [
      h("p", {}, "The fork starts with the same files. Changes in one do not reach the other."),
      field("Name", { name: "name", required: true }),
    ],
    confirm: "Fork",
    act: async (fields) => `Created ${(await send("POST", `${pathOf(sandbox)}/fork`, fields)).name}`,
  });

/** @param {Sandbox} sandbox */
const remove = (sandbox) =>
  ask({
    title: `Remove ${sandbox.name}?`,
    body: h("p", {}, "Its processes end, and its files are lost for good. Its forks stay."),
    confirm: "Remove",
    kind: "danger",
    act: async () => `Removed ${(await send("DELETE", pathOf(sandbox))).name}`,
  });

/** @param {string} label @param {number} used @param {number | null} limit */
const gauge = (label, used, limit) => [
  bytes(used),
  limit ? [muted(` of ${bytes(limit)}`), h("meter", { "aria-label": label, max: limit, value: used })] : null,
];

/** @param {Sandbox} sandbox @returns {[string, ...Child[]]} */
function sandboxRow(sandbox) {
  const { name, usage, limits, seconds_left: left } = sandbox;
  const unavailable = roleLack("admin", sandbox.project);
  return [
    name,
    [h("strong", {}, name), " ", badge(sandbox.running ? "running" : "idle")],
    [sandbox.project ?? muted("a folder"), " ", digest(sandbox.commit)],
    duration(usage.cpu_seconds),
    gauge("Peak memory", usage.peak_memory, limits.memory),
    gauge("Disk", usage.disk_bytes, limits.disk),
    left === null ? "never" : `in ${duration(left)}`,
    h(
      "div.buttons",
      {},
      button("Fork…", () => fork(sandbox), { unavailable }),
      button("Remove…", () => remove(sandbox), { unavailable }),
    ),
  ];
}

/** @type {View} */
export async function sandboxesView() {
  /** @type {Sandbox[]} */
  const sandboxes = await get("/sandboxes");
  const projects = caller.projects.filter(({ role }) => role === "admin");
  const unavailable = projects.length ? "" : "Changing sandboxes needs the admin role in a project.";

  return [
    heading(
      "Sandboxes",
      "Prepared copies of a project, with hard limits.",
      unavailable && muted(unavailable),
      button("Create…", () => create(projects), { kind: "primary", key: "c", unavailable }),
    ),
    sandboxes.length
      ? h(
          "div.card",
          {},
          table(["Name", "From", "CPU", "Peak memory", "Disk", "Expires", "Actions"], sandboxes.map(sandboxRow)),
        )
      : empty("No sandboxes", "Those of a repair come and go with it, and are not listed here."),
  ];
}
