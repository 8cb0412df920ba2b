// Node ignores the proxy variables. Loaded through NODE_OPTIONS, this sends each TCP connection that would leave the
// sandbox through the gateway, below fetch, http, https and whatever is built on them.
"use strict";
const net = require("net");
const tls = require("tls");
const { Duplex } = require("stream");

const GATEWAY = { host: "127.0.0.1", port: 3128 };
const LOOPBACK = /^((.*\.)?localhost\.?|(::ffff:)?127(\.\d+){3}|0\.0\.0\.0|::1?)$/;
const listed = (process.env.DARN_HOST_LOOPBACK || "").split(",");
const local = (process.env.no_proxy || "").split(",");

// Reads (options), (port, host) and (port, host, options), each with an optional callback.
function parse(args) {
  const options = Object.assign({}, ...args.filter((arg) => typeof arg === "object"));
  if (typeof args[0] !== "object") options.port = args[0];
  if (typeof args[1] === "string") options.host = args[1];
  return [options, args.find((arg) => typeof arg === "function")];
}

// HOST:PORT for the gateway, or null for a connection that stays inside.
function destination(options) {
  const host = String(options.host || "localhost").toLowerCase();
  const port = Number(options.port);
  if (options.path || options.socket || options.onread || !port) return null;
  if (LOOPBACK.test(host) || local.includes(host) || host === require("os").hostname()) {
    if (port === GATEWAY.port || !(listed.includes(`${host}:${port}`) || listed.includes(`${host}:0`))) return null;
  }
  return net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

// Hides the gateway's answer from the socket's reader, or makes an error of it.
function awaitAnswer(socket, target) {
  let answer = Buffer.alloc(0);
  socket.push = (chunk) => {
    if (chunk) answer = Buffer.concat([answer, chunk]);
    const end = answer.indexOf("\r\n\r\n");
    if (end >= 0 && answer.toString("latin1", 9, 12) === "200") {
      delete socket.push;
      delete socket.emit;
      socket.connecting = false;
      socket.emit("connect");
      socket.emit("ready");
      return answer.length === end + 4 || socket.push(answer.slice(end + 4));
    }
    if (chunk) return true;
    const reason = end >= 0 ? answer.toString("utf8", end + 4).trim() : `darn: no gateway to reach ${target}`;
    socket.destroy(Object.assign(new Error(reason), { code: "ECONNREFUSED" }));
    return false;
  };
}

// Keeps the socket connecting, and so its owner's writes waiting, until the gateway has answered.
function requestTunnel(socket, target) {
  const emit = socket.emit;
  socket.emit = (event, ...args) => {
    if (event !== "connect") return event !== "ready" && emit.call(socket, event, ...args);
    awaitAnswer(socket, target);
    socket._write(`CONNECT ${target} HTTP/1.1\r\n\r\n`, "utf8", (error) => error && socket.destroy(error));
    socket._read();
    socket.connecting = true;
    return true;
  };
}

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [options, callback] = parse(Array.isArray(args[0]) ? args[0] : args);
  const target = !this.encrypted && destination(options);
  if (!target) return connect.apply(this, args);
  requestTunnel(this, target);
  return connect.call(this, { ...GATEWAY }, callback);
};

const connectSecurely = tls.connect;
tls.connect = function (...args) {
  const [options, callback] = parse(args);
  if (!destination(options)) return connectSecurely.apply(this, args);

  // Given a real socket, TLS would read the gateway's answer from its descriptor.
  const tunnel = net.connect({ host: options.host, port: options.port, noDelay: true });
  const socket = new Duplex({
    read: () => tunnel.resume(),
    write: (chunk, encoding, done) => tunnel.write(chunk, () => done()),
    final: (done) => tunnel.end(() => done()),
    destroy: (error, done) => (tunnel.destroy(), done(error)),
  });
  const secure = connectSecurely.call(this, { ...options, socket }, callback);
  tunnel.on("connect", () => secure.emit("connect"));
  tunnel.on("data", (chunk) => socket.push(chunk) || tunnel.pause());
  tunnel.on("end", () => socket.push(null));
  tunnel.on("error", (error) => secure.destroy(error));
  secure.on("close", () => tunnel.destroy());
  secure.ref = () => (tunnel.ref(), secure);
  secure.unref = () => (tunnel.unref(), secure);
  if (options.timeout) secure.setTimeout(options.timeout);
  return secure;
};
