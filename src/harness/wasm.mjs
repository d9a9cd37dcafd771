// Runs the harness in Node, and does there what count.c does in QEMU. Node cannot count
// instructions, so the module is rewritten to count its own: each function adds to a global.
import { readFileSync, readSync, writeSync } from "node:fs";
import { Worker, isMainThread } from "node:worker_threads";

const [GLOBALS, EXPORTS, CODE] = [6, 7, 10];
const [UNREACHABLE, BLOCK, LOOP, IF, ELSE, END] = [0x00, 0x02, 0x03, 0x04, 0x05, 0x0b];
const [BR, BR_TABLE, RETURN, CALL, GLOBAL_GET, GLOBAL_SET] = [0x0c, 0x0e, 0x0f, 0x10, 0x23, 0x24];
const [I64_CONST, I64_ADD, I64_MUL, I64] = [0x42, 0x7c, 0x7e, 0x7e];

class Reader {
  constructor(bytes, at = 0) {
    Object.assign(this, { bytes, at });
  }
  get done() {
    return this.at >= this.bytes.length;
  }
  byte() {
    return this.bytes[this.at++];
  }
  number() {
    const byte = this.byte();
    return byte < 128 ? byte : byte - 128 + 128 * this.number();
  }
  sized() {
    const size = this.number();
    return this.bytes.subarray(this.at, (this.at += size));
  }
  skip(numbers, bytes = 0) {
    while (numbers--) this.number();
    this.at += bytes;
  }
}

// Valid as both a signed and an unsigned LEB128.
const number = (n) => (n < 64 ? [n] : [(n & 127) | 128, ...number(n >>> 7)]);
const join = (parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const sized = (bytes) => join([number(bytes.length), bytes]);
const within = (x, low, high) => low <= x && x <= high;

function skipVectorOperands(code) {
  const op = code.number();
  const memory = op <= 11 || within(op, 84, 93);
  const lane = within(op, 21, 34) || within(op, 84, 91);
  code.skip(memory ? 2 : 0, within(op, 12, 13) ? 16 : Number(lane));
}

function skipOperands(code, op) {
  const single = [[BLOCK, IF], [BR, BR + 1], [CALL, CALL], [0x20, 0x26], [0x3f, 0x42]];
  if (single.some((range) => within(op, ...range))) code.skip(1);
  else if (op === 0x11 || within(op, 0x28, 0x3e)) code.skip(2); // indirect calls, and memory
  else if (op === BR_TABLE) code.skip(code.number() + 1);
  else if (within(op, 0x43, 0x44)) code.skip(0, op === 0x43 ? 4 : 8); // float constants
  else if (op === 0xfc) code.skip({ 10: 2, 11: 1 }[code.number()] ?? 0); // copies and fills
  else if (op === 0xfd) skipVectorOperands(code);
  else if (![0x00, 0x01, ELSE, END, RETURN, 0x1a, 0x1b].includes(op) && !within(op, 0x45, 0xc4))
    throw new Error(`cannot count WebAssembly instruction ${op}`);
}

// Each run of straight-line code starts with `counter += its length * running`. The markers of
// blocks are not counted, since they do nothing.
function instrument(body, counter, running, modelRun) {
  const code = new Reader(body);
  code.skip(2 * code.number());
  const parts = [body.subarray(0, code.at)];
  const setRunning = (value) => [I64_CONST, value, GLOBAL_SET, ...number(running)];
  for (let straight = [], length = 0; !code.done; ) {
    const [start, op] = [code.at, code.byte()];
    const measured = op === CALL && new Reader(body, code.at).number() === modelRun;
    skipOperands(code, op);
    const bytes = body.subarray(start, code.at);
    straight.push(...(measured ? [setRunning(1), bytes, setRunning(0)] : [bytes]));
    length += ![BLOCK, LOOP, ELSE, END].includes(op);
    if (op !== UNREACHABLE && !within(op, LOOP, RETURN)) continue;
    if (length)
      parts.push(
        [GLOBAL_GET, ...number(running), I64_CONST, ...number(length), I64_MUL],
        [GLOBAL_GET, ...number(counter), I64_ADD, GLOBAL_SET, ...number(counter)],
      );
    parts.push(join(straight));
    [straight, length] = [[], 0];
  }
  return sized(join(parts));
}

function functionNames(module) {
  const section = new Reader(Buffer.from(WebAssembly.Module.customSections(module, "name")[0]));
  while (section.byte() !== 1) section.sized();
  const map = new Reader(section.sized());
  const names = [];
  for (let count = map.number(); count--; ) names[map.number()] = map.sized().toString();
  return names;
}

// Exports the counter of function i as "i".
function withCounters(file, names, imported) {
  const parts = [file.subarray(0, 8)];
  const defined = [...names.keys()].slice(imported);
  let running;
  for (const reader = new Reader(file, 8); !reader.done; ) {
    const [kind, content] = [reader.byte(), reader.sized()];
    const section = new Reader(content);
    const count = section.number();
    const extended = (items) => [number(count + items.length), content.subarray(section.at), ...items];
    const counter = (i) => running + 1 + i - imported;
    let edited = [content];
    if (kind === GLOBALS) {
      running = count;
      edited = extended(Array(1 + defined.length).fill([I64, 1, I64_CONST, 0, END]));
    } else if (kind === EXPORTS) {
      edited = extended(defined.map((i) => join([sized(`${i}`), [3], number(counter(i))])));
    } else if (kind === CODE) {
      const modelRun = names.indexOf("model_run");
      const bodies = defined.map((i) => instrument(section.sized(), counter(i), running, modelRun));
      edited = [number(count), ...bodies];
    }
    parts.push([kind], sized(join(edited)));
  }
  return join(parts);
}

// As in protocol.h. Nothing is sent unless the model has run since the last time.
function sendCounts(exports, names) {
  const record = (count, name) =>
    join([new BigUint64Array([count, BigInt(name.length)]).buffer, name]);
  const records = [];
  names.forEach((name, i) => {
    if (!exports[i]?.value) return;
    records.push(record(exports[i].value, Buffer.from(name)));
    exports[i].value = 0n;
  });
  if (records.length) writeSync(1, join([...records, record(0n, [])]));
}

function run(file) {
  const module = new WebAssembly.Module(file);
  const [names, imports] = [functionNames(module), WebAssembly.Module.imports(module)];
  // The harness gives one buffer at a time.
  const transfer = (move) => (descriptor, vectors, count, result) => {
    const memory = new DataView(exports.memory.buffer);
    const [data, size] = [0, 4].map((offset) => memory.getUint32((vectors >>> 0) + offset, true));
    if (descriptor === 1) sendCounts(exports, names);
    const moved = move(descriptor, new Uint8Array(memory.buffer, data, size));
    memory.setUint32(result >>> 0, moved, true);
    return 0;
  };
  const wasi = { fd_read: transfer(readSync), fd_write: transfer(writeSync), proc_exit: process.exit };
  const counting = new WebAssembly.Module(withCounters(file, names, imports.length));
  const { exports } = new WebAssembly.Instance(counting, { wasi_snapshot_preview1: wasi });
  exports._start();
}

if (isMainThread) {
  // Sharing the standard streams would make them non-blocking.
  new Worker(new URL(import.meta.url), { stdout: true, stderr: true });
  try {
    run(readFileSync(process.argv[2]));
  } catch (error) {
    writeSync(2, `${error.message}\n`);
  }
  process.exit(1);
} else {
  // A model that hangs must not outlive nnkiln.
  const parent = process.ppid;
  setInterval(() => process.ppid === parent || process.kill(process.pid, "SIGKILL"), 1000);
}
