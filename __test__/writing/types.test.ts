import { runNode } from '../support/node';

test('row types follow the schema and the scan options, and wrong rows do not compile', async () => {
  const result = await runNode(['node_modules/typescript/bin/tsc', '--project', '__test__/types']);
  expect(result).toEqual({ status: 0, stdout: '', stderr: '' });
});
