// What pylance and LanceDB conclude from our files while they hold a dataset open.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openWriter } from 'lancewright';
import { everything, fragmented, ids, written } from './support/datasets';
import { lancedb } from './support/lancedb';
import { agreedRows, withPylance } from './support/pylance';

describe("LanceDB's row lands on the latest version, though its handle and its version hint are old", () => {
  const holdAndAdd = (path) =>
    lancedb('held.table = await open(path); await held.table.add([{ id: 1 }])', { path });
  const addLast = () => lancedb('await held.table.add([{ id: 5 }])');

  test('after an appender has committed and cleaned up', async () => {
    const path = await written(ids(1));
    await holdAndAdd(path);
    const appender = await (await openWriter(path)).openAppender({ retainMs: 0 });
    for (const row of ids(3, 2)) await appender.append(row);
    await appender.close();
    await addLast();
    expect(await agreedRows(path)).toEqual(ids(6));
  });

  test('after pylance has cleaned up our commits', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await holdAndAdd(path);
    for (const row of ids(3, 2)) await writer.write([row]);
    await withPylance(path, 'ds.cleanup_old_versions(datetime.timedelta(0))');
    await addLast();
    expect(await agreedRows(path)).toEqual(ids(6));
  });

  test('after we have cleaned up commits that left the hint as it was', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await holdAndAdd(path);
    for (const row of ids(3, 2)) await writer.write([row]);
    writeFileSync(join(path, '_versions/latest_version_hint.json'), '{"version":2}');
    await writer.cleanup(everything());
    await addLast();
    expect(await agreedRows(path)).toEqual(ids(6));
  });
});
