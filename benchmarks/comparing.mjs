// Turns measurements into the rows of the report.

/** The peers never fsync, so that is how they are met. The default is shown beside it. */
export const EQUAL = { fsync: false };

/** The default `memoryLimit`, and 150 MB for Node and the addon. */
export const MEMORY_BAR = 256 * 2 ** 20 + 150e6;

export const seconds = ({ seconds: time, spread }) => `${time.toFixed(3)} s ±${Math.round(spread * 100)}%`;
export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
export const milliseconds = (time) => `${(time * 1000).toFixed(1)} ms`;

/** Our speed as a multiple of each peer's. */
export async function* faster(bench, work, spec, peers) {
  const durable = spec.options === EQUAL ? await bench.time({ ...spec, options: {} }) : undefined;
  for (const [peer, peerSpec, must, goal] of peers) {
    const [ours, theirs] = await bench.compare(spec, { data: spec.data, ...peerSpec });
    const figures = { ours: seconds(ours), withFsync: durable && seconds(durable), theirs: seconds(theirs) };
    yield { work, peer, ...figures, ratio: theirs.seconds / ours.seconds, must, goal };
  }
}

/** Work at two sizes against pylance, and how each side's time grows. */
export async function* growing(bench, kind, sizes) {
  const times = [];
  for (const [work, size] of sizes) {
    const [spec, peer] = [
      { kind, data: 'events', ...size, options: EQUAL },
      { kind: `pylance-${kind}`, ...size },
    ];
    yield* faster(bench, work, spec, [['pylance', peer, 1]]);
    times.push([await bench.time(spec), await bench.time({ data: 'events', ...peer })]);
  }
  const [ours, theirs] = [0, 1].map((side) => times[1][side].seconds / times[0][side].seconds);
  yield {
    work: 'ten times the size',
    peer: 'pylance',
    ours: `${ours.toFixed(1)}× the time`,
    theirs: `${theirs.toFixed(1)}×`,
    ratio: theirs / ours,
  };
}
