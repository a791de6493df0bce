// The ratios as bars, which grow from the line where the two brokers are level.
const WIDTH = 720;
const ROW = 24;
const TOP = 40;
const LEVEL = 240;
/** Pixels for each doubling of the ratio. */
const SCALE = 50;

const across = (ratio) => Math.round(LEVEL + SCALE * Math.log2(ratio));

function gridLine(ratio, bottom) {
  const x = across(ratio);
  const colour = ratio === 1 ? '#57606a' : '#e4e7eb';
  return `<path d="M${x} ${TOP - 4}V${bottom}" stroke="${colour}"/>
<text x="${x}" y="${bottom + 16}" text-anchor="middle" fill="#57606a">${ratio}×</text>`;
}

function bar([name, { ratio }], index) {
  const y = TOP + index * ROW;
  const [left, right] = [LEVEL, across(ratio)].sort((a, b) => a - b);
  const colour = ratio >= 1 ? '#1a7f64' : '#c2410c';
  return `<text x="16" y="${y + 13}">${name}</text>
<rect x="${left}" y="${y}" width="${right - left}" height="16" rx="2" fill="${colour}"/>
<text x="${right + 6}" y="${y + 13}">${ratio.toFixed(ratio < 2 ? 2 : 1)}×</text>`;
}

export function chart(rows) {
  const bottom = TOP + Object.keys(rows).length * ROW;
  const size = `width="${WIDTH}" height="${bottom + 28}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">
<title>WarrenMQ against RabbitMQ</title>
<rect ${size} fill="#fff"/>
<text x="16" y="22" font-weight="bold">WarrenMQ as a multiple of RabbitMQ (logarithmic)</text>
${[0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256].map((ratio) => gridLine(ratio, bottom)).join('\n')}
${Object.entries(rows).map(bar).join('\n')}
</svg>
`;
}
