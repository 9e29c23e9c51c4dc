// Draws the speed ratios that have a goal as an SVG bar chart, on a logarithmic scale.
const [WIDTH, LEFT, RIGHT, TOP, ROW] = [860, 370, 60, 44, 22];
const TICKS = [0.5, 1, 3, 10, 30, 100, 300, 1000, 3000];
const COLOURS = { goal: '#1a7f37', must: '#0969da', missed: '#cf222e', text: '#1f2328', grid: '#d1d9e0' };

const escaped = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const text = (x, y, content, anchor = 'start') =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${escaped(content)}</text>`;
const box = (x, y, width, height, fill) =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${fill}"/>`;
const mustMark = (x, y) => box(x - 1, y - 8, 2, 16, COLOURS.text);
const goalMark = (x, y) => `<circle cx="${x}" cy="${y}" r="3.5" fill="#fff" stroke="${COLOURS.text}"/>`;

export function chartOf(results) {
  const shown = results.filter(({ goal, isCost }) => goal !== undefined && !isCost);
  const all = [1, ...shown.flatMap(({ ratio, goal }) => [ratio, goal])];
  const [least, most] = [Math.min(TICKS[0], ...all), Math.max(...all)];
  const xOf = (ratio) =>
    Math.round(LEFT + ((WIDTH - LEFT - RIGHT) * Math.log(ratio / least)) / Math.log(most / least));
  const bottom = TOP + shown.length * ROW;

  const grid = TICKS.filter((tick) => tick <= most).flatMap((tick) => [
    box(xOf(tick), TOP, 1, bottom - TOP, tick === 1 ? COLOURS.text : COLOURS.grid),
    text(xOf(tick), bottom + 16, `${tick}×`, 'middle'),
  ]);
  const bars = shown.flatMap(({ name, work, peer, ratio, must, goal, reachesMust, reachesGoal }, index) => {
    const y = TOP + (index + 0.5) * ROW;
    const [start, end] = [xOf(Math.min(ratio, 1)), xOf(Math.max(ratio, 1))];
    const colour = COLOURS[reachesGoal ? 'goal' : reachesMust === false ? 'missed' : 'must'];
    return [
      text(LEFT - 10, y + 4, `${name}: ${work} / ${peer}`, 'end'),
      box(start, y - 6, end - start, 12, colour),
      ...(must === undefined ? [] : [mustMark(xOf(must), y)]),
      goalMark(xOf(goal), y),
      text(WIDTH - 8, y + 4, `${Number(ratio.toPrecision(3))}×`, 'end'),
    ];
  });
  const legend = [
    text(10, 24, "lancewright's speed as a multiple of the peer's"),
    [mustMark(LEFT, 20), text(LEFT + 8, 24, 'must')],
    [goalMark(LEFT + 64, 20), text(LEFT + 74, 24, 'goal')],
    [box(LEFT + 124, 14, 20, 12, COLOURS.goal), text(LEFT + 150, 24, 'goal reached')],
  ].flat();
  const height = bottom + 28;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" font-family="sans-serif" font-size="12" fill="${COLOURS.text}">`,
    box(0, 0, WIDTH, height, '#fff'),
    ...legend,
    ...grid,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
