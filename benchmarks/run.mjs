// npm run bench [-- name...] [--json] [--chart file.svg]
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { pythonWith } from '../scripts/python.mjs';
import { chartOf } from './chart.mjs';
import { makeData } from './data.mjs';
import { Bench } from './measure.mjs';
import { WORKLOADS } from './workloads.mjs';

const { values, positionals } = parseArgs({
  options: { json: { type: 'boolean' }, chart: { type: 'string' } },
  allowPositionals: true,
});
const unknown = positionals.find((name) => !Object.hasOwn(WORKLOADS, name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". The names are ${Object.keys(WORKLOADS).join(', ')}.`);
  process.exit(2);
}

const python = await pythonWith('benchmarks/requirements.txt');
await makeData(python);

const bench = new Bench(python);
const results = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(WORKLOADS)) {
  console.error(name);
  for await (const result of WORKLOADS[name](bench)) {
    const reaches = (bar) =>
      bar === undefined ? undefined : result.isCost ? result.ratio <= bar : result.ratio >= bar;
    results.push({ name, ...result, reachesMust: reaches(result.must), reachesGoal: reaches(result.goal) });
    // A run is long: what it has measured survives if it is stopped.
    console.error(`  = ${JSON.stringify(results.at(-1))}`);
  }
}

const machine = `${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}`;
console.log(
  values.json ? JSON.stringify({ machine, results }, null, 2) : `${tableOf(results)}\n\n${machine}`,
);
if (values.chart) writeFileSync(values.chart, chartOf(results));
process.exitCode = results.some(({ reachesMust }) => reachesMust === false) ? 1 : 0;

function tableOf(all) {
  const bar = (value, isReached, isCost) =>
    value === undefined
      ? ''
      : `${isCost ? '≤' : '≥'} ${Number(value.toFixed(2))} ${isReached ? 'met' : 'missed'}`;
  const header = [
    'Name',
    'Work',
    'lancewright',
    'With fsync',
    'Against',
    'Its figure',
    'Ratio',
    'Must',
    'Goal',
  ];
  const rows = all.map((r) => [
    r.name,
    r.work,
    r.ours,
    r.withFsync ?? '',
    r.peer,
    r.theirs,
    `${r.ratio.toPrecision(3)}×`,
    bar(r.must, r.reachesMust, r.isCost),
    bar(r.goal, r.reachesGoal, r.isCost),
  ]);
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)));
  const line = (row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}
