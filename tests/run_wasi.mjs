// node run_wasi.mjs PROGRAM [ARGUMENT]...: runs a WASI program, which may open files in the folder
// of its first argument.
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const preopens = args[1] ? { [dirname(args[1])]: dirname(args[1]) } : {};
const wasi = new WASI({ version: "preview1", args, preopens, returnOnExit: true });
const module = new WebAssembly.Module(readFileSync(args[0]));
const imports = { wasi_snapshot_preview1: wasi.wasiImport };
process.exitCode = wasi.start(new WebAssembly.Instance(module, imports));
