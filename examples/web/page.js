// Turns strokes into the model's 8x8 input, and shows its answer.
const SIDE = 8;
const BLOCK = 4;
const element = (id) => document.getElementById(id);
const pad = element("pad");
const bars = Array.from({ length: 10 }, () =>
  element("bars").appendChild(document.createElement("li")).appendChild(document.createElement("meter")),
);
let strokes = [];

function draw(canvas, lineWidth, place = (point) => point) {
  const pen = canvas.getContext("2d");
  pen.reset();
  Object.assign(pen, { lineWidth, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    pen.moveTo(...place(stroke[0]));
    for (const point of stroke) pen.lineTo(...place(point));
  }
  pen.stroke();
  return pen;
}

// The model learnt from digits that fill the height of a 32x32 bitmap, and about two thirds of its
// width. Each input is the count of set bits in a 4x4 block.
function measure(pixels) {
  const [size, line] = [SIDE * BLOCK, 6];
  const [x, y] = [0, 1].map((axis) => {
    const values = strokes.flat().map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { middle: (low + high) / 2, extent: Math.max(high - low, 1) };
  });
  const down = (size - line) / y.extent;
  const across = Math.min(down, ((size * 2) / 3 - line) / x.extent);
  const place = (p) => [size / 2 + (p[0] - x.middle) * across, size / 2 + (p[1] - y.middle) * down];
  const { data } = draw(new OffscreenCanvas(size, size), line, place).getImageData(0, 0, size, size);
  pixels.fill(0);
  for (let row = 0; row < size; row++)
    for (let column = 0; column < size; column++)
      pixels[Math.floor(row / BLOCK) * SIDE + Math.floor(column / BLOCK)] +=
        data[4 * (row * size + column) + 3] > 127;
}

function update(model) {
  const pixels = new Float32Array(model.memory.buffer, model.pixels(), SIDE * SIDE);
  const probabilities = new Float32Array(model.memory.buffer, model.probabilities(), bars.length);
  draw(pad, 14);
  measure(pixels);
  const answered = strokes.length > 0 && model.classify() === 0;
  const seen = new ImageData(SIDE, SIDE);
  pixels.forEach((count, i) => (seen.data[4 * i + 3] = (255 * count) / BLOCK ** 2));
  element("seen").getContext("2d").putImageData(seen, 0, 0);
  bars.forEach((bar, i) => (bar.value = answered ? probabilities[i] : 0));
  element("answer").value = answered ? probabilities.indexOf(Math.max(...probabilities)) : "";
}

function listen(model) {
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    strokes.push([]);
    pad.onpointermove(event);
  };
  pad.onpointermove = (event) => {
    if (!pad.hasPointerCapture(event.pointerId)) return;
    strokes.at(-1).push([event.offsetX, event.offsetY]);
    update(model);
  };
  element("clear").onclick = () => {
    strokes = [];
    update(model);
  };
}

try {
  const { instance } = await WebAssembly.instantiateStreaming(fetch("digits.wasm"));
  instance.exports.init();
  listen(instance.exports);
  element("status").textContent = "The model runs in this page, as WebAssembly.";
} catch (error) {
  element("status").textContent = `The model did not load: ${error.message}`;
}
