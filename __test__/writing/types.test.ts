import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript-5';
import { root, runNode } from '../support/node';

test.each([true, false])(
  'row types follow the schema and the options, and wrong ones do not compile (exact optional properties: %s)',
  async (isExact) => {
    const flags = ['--project', '__test__/types', '--exactOptionalPropertyTypes', String(isExact)];
    const result = await runNode(['node_modules/typescript/bin/tsc', ...flags]);
    expect(result).toEqual({ status: 0, stdout: '', stderr: '' });
  },
);

test.each(['typescript', 'typescript-5'])(
  '%s takes the types of rows from zod and TypeBox',
  async (compiler) => {
    const result = await runNode([
      `node_modules/${compiler}/bin/tsc`,
      '--project',
      '__test__/types/validators',
    ]);
    expect(result).toEqual({ status: 0, stdout: '', stderr: '' });
  },
);

/** The declarations whose optional properties are absent, and never `undefined`: results, and data that is sent as JSON. */
const DATA =
  /^(DetectedFile|Detection|ErrorDetails|ExecuteResult|Field|FileSection|Kind|Progress|Schema|Shard|StructInput|VersionInfo|WriteResult)$/;

test.each(['lancewright', 'sql', 'ray'])('every option of the entry point %s accepts undefined', (entry) => {
  const report = readFileSync(join(root, 'api', `${entry}.api.md`), 'utf8');
  const source = ts.createSourceFile('api.ts', report.split(/^```.*/m)[1], ts.ScriptTarget.Latest, true);
  const optional = [];
  const visit = (node, owner) => {
    if (ts.isPropertySignature(node) && node.questionToken) {
      const members = ts.isUnionTypeNode(node.type) ? node.type.types : [node.type];
      const accepts = members.some(({ kind }) => kind === ts.SyntaxKind.UndefinedKeyword);
      optional.push({ name: `${owner}.${node.name.getText()}`, accepts });
    }
    ts.forEachChild(node, (child) => visit(child, owner));
  };
  for (const statement of source.statements) {
    const owner = statement.name?.text ?? '';
    if (!DATA.test(owner)) visit(statement, owner);
  }
  expect(optional).not.toEqual([]);
  expect(optional.filter(({ accepts }) => !accepts)).toEqual([]);
});
