// A morning's review in Chromium, against the daemon that test_console.py has started.

const assert = require("node:assert/strict");
const readline = require("node:readline");
const { chromium } = require("playwright-core");

const facts = JSON.parse(process.argv[2]);
const answers = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const problems = [];
/** The console messages that the current step provokes on purpose. */
let expected = null;

async function host(request) {
  console.log(request);
  return JSON.parse((await answers.next()).value);
}

async function open(browser, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("dialog", (dialog) => problems.push(`a script ran: ${dialog.message()}`));
  page.on(
    "console",
    (message) => message.type() !== "error" || expected?.test(message.text()) || problems.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(facts.url) || problems.push(`fetched ${request.url()}`));
  return page;
}

const button = (scope, name) => scope.getByRole("button", { name, exact: true });
const region = (page, name) => page.getByRole("region", { name, exact: true });
const see = (scope, text) => scope.getByText(text).first().waitFor();
const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);

async function press(page, keys) {
  for (const key of keys.split(" ")) await page.keyboard.press(key);
}

async function confirm(page, label) {
  await button(page.getByRole("dialog"), label).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

async function assertMarkupIsText(page, ...scopes) {
  for (const scope of scopes) await see(scope, facts.markup);
  assert.equal(await page.locator("main img, main b, dialog img, dialog b").count(), 0);
}

async function aFixArrivesInTheQueue(page) {
  expected = /status of 401/;
  await page.goto(facts.link);
  await see(page, "Nothing to approve");
  expected = null;

  const incident = await host("break-main");
  const card = page.getByRole("article", { name: "Incident 1" });
  await see(card, /Approving will release the fix to .*staging/);
  await see(card.locator(".add"), "price=11");
  await assertMarkupIsText(page, card);
  return incident;
}

async function aViewerOnAPhoneIsRefused(page, { digest }) {
  expected = /status of 40[13]/;
  await page.goto(`${facts.url}/#/incidents/1`);
  await page.getByLabel("Token").fill(facts.viewer);
  await button(page, "Log in").click();
  await see(page, "This needs the approver role in shop. Your role is viewer.");
  assert.ok(await button(page, "Approve for staging…").isDisabled());
  await press(page, "a");
  assert.equal(await page.getByRole("dialog").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

  const status = await page.evaluate(async (patch) => {
    const { send } = await import("/console/api.js");
    return send("POST", "/incidents/1/approve", { stage: "staging", patch }).catch((refusal) => refusal.status);
  }, digest);
  assert.equal(status, 403);
  assert.deepEqual(await host("live"), [facts.good, facts.good]);

  await button(page, "Log out").click();
  await page.getByLabel("Token").waitFor();
  await page.close();
  expected = null;
}

async function anUpdateKeepsTheFocus(page) {
  await press(page, "j");
  await host("break-branch");
  await see(region(page, "Recently ended"), "verified");
  await assertMarkupIsText(page, region(page, "Recently ended"));
  assert.ok(await hasFocus(page.getByRole("link", { name: "#1 shop / main" })));
}

async function theEvidenceIsShownAsText(page) {
  await press(page, "Enter");
  await see(region(page, "The race"), "idle");
  await see(region(page, "Checks"), "With mend");
  await assertMarkupIsText(page, region(page, "What broke"), region(page, "Log"), region(page, "Candidates"));
  await see(region(page, "Candidates").locator(".add"), "++ b/forged");
  await see(region(page, "Candidates").locator(".add"), "aU+202Eb");
  assert.ok(!(await page.locator("body").textContent()).includes("\u202e"));
}

async function anOpenDialogKeepsItsPatch(page) {
  const dialog = page.getByRole("dialog");
  await press(page, "a");
  await see(dialog.locator(".add"), "price=11");
  assert.ok(await hasFocus(button(dialog, "Cancel")));

  const incident = await host("approve-another");
  await see(dialog, "This incident has changed");
  assert.ok(await button(dialog, "Approve for staging").isDisabled());
  assert.doesNotMatch((await dialog.textContent()) + (await region(page, "Patch").textContent()), /price=12/);
  await press(page, "Escape");
  await see(page, "The patch has changed since you opened this page");
  return incident;
}

async function approvalNamesTheStageAndPatch(page, { digest }) {
  await button(page, "Approve for production…").click();
  await assertMarkupIsText(page, page.getByRole("dialog"));
  const [request] = await Promise.all([page.waitForRequest(/approve$/), confirm(page, "Approve for production")]);
  assert.deepEqual(request.postDataJSON(), { stage: "production", patch: digest });
  await see(page.locator("h1"), "promoted");
  assert.match((await host("live"))[1], /^price=12/);
}

async function rollbackHoldsTheTargets(page) {
  await press(page, "g t");
  const production = page.getByRole("article", { name: "shop production" });
  await button(production, "Roll back #1…").click();
  const [request] = await Promise.all([page.waitForRequest(/rollback$/), confirm(page, "Roll back")]);
  assert.match(request.postDataJSON().patch, /^[0-9a-f]{64}$/);
  await see(production, "on hold");
  assert.deepEqual(await host("live"), [facts.good, facts.good]);

  await press(page, "g l");
  await see(page.getByRole("row").filter({ hasText: "via console" }), "rollback");
  await press(page, "g o");
  await region(page, "Outcomes").getByRole("img", { name: "1 rolled-back" }).waitFor();
}

async function aRetriedFixIsRejected(page) {
  await page.getByRole("link", { name: "#1 shop / main" }).click();
  await button(page, "Retry…").click();
  await confirm(page, "Retry");
  await button(page, "Approve for staging…").waitFor();
  await press(page, "r");
  await page.getByLabel("Reason").fill(facts.markup);
  await confirm(page, "Reject");
  await see(page.locator("h1"), "rejected");
  await assertMarkupIsText(page, region(page, "Status"));
}

async function onlyWebAddressesBecomeLinks(page) {
  const links = await page.evaluate(async () => {
    const { outsideLink } = await import("/console/widgets.js");
    const urls = ["https://forge.invalid/pull/1", "javascript:alert(1)", "data:text/html,x", "//forge.invalid"];
    return urls.map((url) => outsideLink(url, "text").href ?? null);
  });
  assert.deepEqual(links, ["https://forge.invalid/pull/1", null, null, null]);
}

async function aLongDiffHidesNothing(page) {
  const [folded, unfolded] = await page.evaluate(async () => {
    const { diff } = await import("/console/diff.js");
    const lines = ["--- a/looks like a header", ...Array.from({ length: 40 }, (_, i) => `+${i}`)];
    const [, element] = diff(
      { patch: `diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1,40 @@\n${lines.join("\n")}\n` },
      10,
    );
    document.body.append(element);
    const label = element.querySelector("button").textContent;
    element.querySelector("button").click();
    element.remove();
    return [label, element.querySelectorAll(".add, .del").length];
  });
  assert.deepEqual([folded, unfolded], ["33 more lines: show", 41]);
}

async function aTranscriptAndAFailedUndoReadPlainly(page) {
  const [transcript, target] = await page.evaluate(async () => {
    const { transcriptText } = await import("/console/transcript.js");
    const { targetCard } = await import("/console/targets.js");
    const entry = { type: "reply", time: "T", text: "a\nb", calls: [{ name: "run" }], truncated: false };
    const hold = { incident: 1, time: new Date().toISOString(), stuck: true };
    return [
      transcriptText(`${JSON.stringify(entry)}\nnull\n{cut`),
      targetCard({ project: "shop", live: null, hold, waiting: [] }).textContent,
    ];
  });
  assert.equal(transcript, "T reply\n  text:\n    a\n    b\n  calls:\n    name: run\n  null\n  {cut\n");
  assert.match(target, /unknown#1 could not be undone here .*may still be live/);
}

async function sandboxesComeAndGo(page) {
  await press(page, "g s");
  await button(page, "Create…").click();
  await page.getByRole("dialog").getByLabel("Name").fill("first");
  await confirm(page, "Create");
  await button(page, "Fork…").click();
  await page.getByRole("dialog").getByLabel("Name").fill("second");
  await confirm(page, "Fork");
  await button(page.getByRole("row", { name: /^(Name )?first/ }), "Remove…").click();
  await confirm(page, "Remove");
  assert.deepEqual(await host("sandboxes"), ["second"]);
}

async function aLostConnectionShowsAndHeals(page) {
  expected = /Failed to load resource/;
  await press(page, "g q");
  await see(page, "Nothing to approve");
  await host("stop");
  await see(page, "Connection lost");
  await host("start");
  await see(page, /^Live$/);
  await page.goto(`${facts.url}/#/incidents/99`);
  await see(page, "Go to the queue.");
}

async function aSubmittedPatchNamesItsAuthor(page) {
  await page.goto(`${facts.url}/#/queue`);
  const { id } = await host("submit");
  const card = page.getByRole("article", { name: `Incident ${id}` });
  await see(card, "From the profile helper");
  await assertMarkupIsText(page, card.locator("bdi"));
  await page.goto(`${facts.url}/#/incidents/${id}`);
  await see(region(page, "Submitted patches"), "helper@1");
}

async function main() {
  const browser = await chromium.launch({
    executablePath: facts.chromium,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
  const page = await open(browser);
  try {
    const first = await aFixArrivesInTheQueue(page);
    await aViewerOnAPhoneIsRefused(await open(browser, { viewport: { width: 360, height: 740 } }), first);
    await anUpdateKeepsTheFocus(page);
    await theEvidenceIsShownAsText(page);
    await approvalNamesTheStageAndPatch(page, await anOpenDialogKeepsItsPatch(page));
    await rollbackHoldsTheTargets(page);
    await aRetriedFixIsRejected(page);
    await onlyWebAddressesBecomeLinks(page);
    await aLongDiffHidesNothing(page);
    await aTranscriptAndAFailedUndoReadPlainly(page);
    await sandboxesComeAndGo(page);
    await aLostConnectionShowsAndHeals(page);
    await aSubmittedPatchNamesItsAuthor(page);
    assert.deepEqual(problems, []);
  } catch (error) {
    console.error(error, problems, await page.locator("body").innerText());
    process.exitCode = 1;
  }
  await browser.close();
  process.exit();
}

main();
