// Calls a TensorFlow.js model, in Node or in a browser.
// A tensor travels as {dtype, shape, values}, and numbers that are not finite travel as text.

function toTensor(tf, { dtype, shape, values }) {
  return tf.tensor(dtype === "float32" ? values.map(Number) : values, shape, dtype);
}

async function fromTensor(tensor) {
  const plain = (value) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : value);
  return { dtype: tensor.dtype, shape: tensor.shape, values: Array.from(await tensor.data(), plain) };
}

// Returns the outputs by key, and the time, for each of `feeds`. It frees all tensors in between.
export async function callModel(tf, model, { feeds, isAsync, outputs }) {
  const keys = outputs ?? Object.keys(model.modelSignature.outputs);
  const answers = [];
  const seconds = [];
  for (const feed of feeds) {
    const inputs = Object.fromEntries(Object.entries(feed).map(([key, value]) => [key, toTensor(tf, value)]));
    const start = performance.now();
    const results = [isAsync ? await model.executeAsync(inputs, keys) : model.execute(inputs, keys)].flat();
    seconds.push((performance.now() - start) / 1000);
    const values = await Promise.all(results.map(fromTensor));
    answers.push(Object.fromEntries(keys.map((key, index) => [key, values[index]])));
    tf.dispose([inputs, results]);
  }
  model.dispose();
  return { answers, seconds };
}
