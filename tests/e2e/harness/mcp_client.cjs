// The official SDK's client, connected to the command in the arguments. mcp.py sends it one request on each line, and
// gets each answer when it comes. The client checks every message, and every result against its tool's schema.

const readline = require("node:readline");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const say = (message) => console.log(JSON.stringify(message));

async function main() {
  const [command, ...args] = process.argv.slice(2);
  const client = new Client({ name: "darn-tests", version: "1" });
  const aborts = new Map();

  // The SDK handles a result ahead of the progress that it read in the same chunk, and then objects to that progress.
  const overtaken = /progress notification for an unknown token/;
  client.onerror = (error) => overtaken.test(error.message) || say({ problem: error.message });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  say({ id: 0, server: client.getServerVersion(), ...(await client.listTools()) });

  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { id, cancel, ...params } = JSON.parse(line);
    if (cancel) {
      aborts.get(id).abort();
      continue;
    }
    aborts.set(id, new AbortController());
    const onprogress = ({ message }) => say({ id, progress: message });
    client.callTool(params, undefined, { signal: aborts.get(id).signal, timeout: 120_000, onprogress }).then(
      (result) => say({ id, ...result }),
      (error) => say({ id, thrown: error.message }),
    );
  }
  await client.close();
}

main();
