// The console in headless Chromium, on `sparsedb demo --serve`. The tests run in order, as one visit.
// SPARSEDB and CHROMIUM name the two programs. With SCREENSHOTS set to a folder, the first test
// leaves a picture of every page there, wide and narrow.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, afterEach, before, test } from "node:test";
import { chromium } from "playwright-core";

const MARKUP = "<script>document.title = 1</script><img src=x onerror=alert(1)>";

const servers = [];
const complaints = [];
let browser, page, url;

async function start(...args) {
  const server = spawn(process.env.SPARSEDB, [...args, "--port", "0"], { stdio: ["ignore", "pipe", "inherit"] });
  servers.push(server);
  const [greeting] = await once(server.stdout, "data");
  return String(greeting).match(/http:\S+/)[0];
}

async function run(statement) {
  await page.goto(`${url}/console/statement`);
  await page.getByLabel("Statement", { exact: true }).fill(statement);
  await pressAndLoad("Control+Enter");
}

async function pressAndLoad(key) {
  await Promise.all([page.waitForEvent("load"), page.keyboard.press(key)]);
}

/** Presses Tab until the link or button with this text has the focus. */
async function tabTo(text) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if ((await page.evaluate(() => document.activeElement.textContent)) === text) return;
  }
  assert.fail(`the keyboard cannot reach "${text}"`);
}

async function figure(name) {
  const text = await page.locator(`dt:text-is("${name}") + dd`).textContent();
  return Number(text.replaceAll(",", ""));
}

async function waitForBuilds() {
  const pending = async () => (await (await fetch(`${url}/console`)).text()).includes("<progress");
  while (await pending()) await new Promise((resolve) => setTimeout(resolve, 100));
}

before(async () => {
  url = await start("demo", "--serve", "--orders", process.env.ORDERS ?? "5000", "--open", "100");
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"] });
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
  page.on("console", (line) => /Content Security Policy/.test(line.text()) && complaints.push(line.text()));
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || complaints.push(request.url()));
});

afterEach(() => assert.deepEqual(complaints, []));

after(async () => {
  await browser?.close();
  servers.forEach((server) => server.kill());
});

test("every page fits a wide and a narrow window", async () => {
  const empty = await start("serve", "--memory");
  const visit = (address) => () => page.goto(address);
  const item = encodeURIComponent('{"OrderId":{"S":"order-000000007"}}');
  const views = {
    tables: visit(`${url}/console`),
    items: visit(`${url}/console/items?table=Orders&index=OpenOrders`),
    item: visit(`${url}/console/item?table=Orders&key=${item}`),
    statement: visit(`${url}/console/statement`),
    result: () => run("SELECT * FROM Orders.OpenOrders"),
    refusal: () => run("CREATE INDEX Broken ON Orders PARTITION BY"),
    costs: visit(`${url}/console/costs`),
    advice: visit(`${url}/console/advice`),
    recipe: () => page.getByText("Recipe for Amazon DynamoDB").click(),
    missing: visit(`${url}/console/items?table=Nowhere`),
    "no-tables": visit(`${empty}/console`),
    "no-costs": visit(`${empty}/console/costs`),
    "no-advice": visit(`${empty}/console/advice`),
  };
  for (const [name, open] of Object.entries(views)) {
    await open();
    for (const width of [375, 1200]) {
      await page.setViewportSize({ width, height: 680 });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, name);
      const folder = process.env.SCREENSHOTS;
      if (folder) await page.screenshot({ path: `${folder}/${name}-${width}.png`, fullPage: true });
    }
  }
});

test("the recipe for Amazon is copied whole", async () => {
  await page.goto(`${url}/console/advice`);
  await page.getByText("Recipe for Amazon DynamoDB").click();
  await page.getByRole("listitem").filter({ hasText: "Flag the items" }).getByRole("button").click();
  await page.getByText("Copied").waitFor();
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^sparsedb audit .* --fix$/);
});

test("by keyboard alone, a wasteful scan leads through the proposal's button to a cheaper read", async () => {
  await run("SELECT * FROM Orders WHERE Status = 'OPEN'");
  const scanUnits = await figure("Read units");
  assert.ok((await figure("Items read")) >= 5000);
  assert.equal(await figure("Items returned"), 100);

  await tabTo("See the advice");
  await pressAndLoad("Enter");
  const promised = Number(await page.locator(".compare strong").last().textContent());
  await tabTo("Create index");
  await pressAndLoad("Enter");
  assert.match(await page.getByRole("status").textContent(), /The index is created/);
  await waitForBuilds();
  await tabTo("Run");
  await pressAndLoad("Enter");

  assert.deepEqual([await figure("Items read"), await figure("Items returned")], [100, 100]);
  assert.equal(await figure("Read units"), promised);
  assert.ok(promised * 20 < scanUnits);
  await page.goto(`${url}/console/advice`);
  assert.equal(await page.getByRole("heading", { name: "No waste seen" }).count(), 1);
});

test("an item holding <script> stays text, and says which indexes hold it", async () => {
  await run(`INSERT INTO Orders VALUE {'OrderId': '${MARKUP}', '${MARKUP}': '${MARKUP}', 'IsOpen': 'YES'}`);
  await run(`SELECT * FROM Orders WHERE OrderId = '${MARKUP}'`);
  assert.equal(await page.getByRole("cell", { name: MARKUP }).count(), 2);

  await page.goto(`${url}/console/items?table=Orders&index=OpenOrders`);
  const link = page.getByRole("link", { name: MARKUP });
  while ((await link.count()) === 0) {
    await Promise.all([page.waitForEvent("load"), page.getByRole("link", { name: "Next page" }).click()]);
  }
  await Promise.all([page.waitForEvent("load"), link.click()]);
  assert.equal(await page.locator("h1").textContent(), MARKUP);
  assert.equal(await page.title(), `${MARKUP} · sparsedb`);
  assert.equal(await page.locator("main :is(script, img)").count(), 0);
  const text = await page.locator("main").innerText();
  assert.match(text, /OpenOrders\s+holds it/);
  assert.match(text, /LargeOrders\s+leaves it out\s+TotalCents >= 18000 is false/);
});
