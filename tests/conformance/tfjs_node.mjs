// Runs TensorFlow.js models on the CPU backend: one request a line in, and one answer a line out.
// The argument is the folder in which @tensorflow/tfjs is installed.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";

import { callModel } from "./tfjs_calls.mjs";

const tf = createRequire(resolve(process.argv[2], "_.js"))("@tensorflow/tfjs");
console.warn = () => {};
await tf.setBackend("cpu");

function load(file) {
  async function readWeights(manifest) {
    const shards = manifest.flatMap((group) => group.paths).map((path) => readFileSync(join(dirname(file), path)));
    return [manifest.flatMap((group) => group.weights), new Uint8Array(Buffer.concat(shards)).buffer];
  }
  const json = JSON.parse(readFileSync(file, "utf8"));
  return tf.loadGraphModel({ load: () => tf.io.getModelArtifactsForJSON(json, readWeights) });
}

// When one of several parallel nodes fails, the call fails, and the others' errors have no taker.
process.on("unhandledRejection", () => {});

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  try {
    console.log(JSON.stringify(await callModel(tf, await load(request.file), request)));
  } catch (error) {
    console.log(JSON.stringify({ error: error.stack }));
  }
}
