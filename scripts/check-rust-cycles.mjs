// Fails if sibling Rust modules depend on each other in a circle. A module counts together with all
// inside it, and may use what its ancestors define.
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './run.mjs';

/** For each module, such as `file::read::keys`, the paths that it imports or names, made absolute. */
const uses = new Map();
for (const file of readdirSync(join(root, 'native'), { recursive: true })) {
  const [, crate, inner] = /^(\w+)\/src\/(.*)\.rs$/.exec(file.replaceAll('\\', '/')) ?? [];
  if (!crate) continue;
  const module = [crate, ...inner.split('/').filter((name) => !['lib', 'mod'].includes(name))];
  if (module.at(-1) === 'tests') continue;
  const code = readFileSync(join(root, 'native', file), 'utf8')
    .split('#[cfg(test)]\nmod tests {')[0]
    .replaceAll(/\/\/.*/g, '');
  const trees = code.match(/(?<=\buse )[^;]+|\b(crate|super)(::\w+)+/g) ?? [];
  uses.set(
    module.join('::'),
    trees.flatMap(expand).map((path) => absolute(path, module)),
  );
}

const edges = new Map();
for (const [module, paths] of uses) {
  for (const path of paths) {
    const [from, to] = [module.split('::'), definerOf(path)];
    const depth = from.findIndex((name, index) => name !== to[index]);
    if (depth < 0 || depth >= to.length) continue;
    const [user, used] = [from, to].map((names) => names.slice(0, depth + 1).join('::'));
    edges.set(user, (edges.get(user) ?? new Set()).add(used));
  }
}
const visited = new Set();
for (const module of edges.keys()) visit(module, []);

function visit(module, trail) {
  if (trail.includes(module)) {
    console.error(`A circle of Rust modules: ${[...trail.slice(trail.indexOf(module)), module].join(' > ')}`);
    process.exitCode = 1;
  } else if (!visited.has(module)) {
    visited.add(module);
    for (const used of edges.get(module) ?? []) visit(used, [...trail, module]);
  }
}

/** The paths in a `use` tree: `a::{b, c}` gives `a::b` and `a::c`. */
function expand(tree) {
  const [group, prefix, items] = /([\w:]*)\{([^{}]*)\}/.exec(tree) ?? [];
  if (!group) return tree.match(/[\w:]+/g) ?? [];
  return expand(tree.replace(group, items.replaceAll(/[\w:]+/g, `${prefix}$&`)));
}

function absolute(path, module) {
  const names = path.split('::').filter((name) => name !== 'self');
  if (names[0] === 'crate') return [module[0], ...names.slice(1)];
  const levelsUp = names.lastIndexOf('super') + 1;
  return [...module.slice(0, module.length - levelsUp), ...names.slice(levelsUp)];
}

/** The module that defines the item at `path`, following re-exports. */
function definerOf(path) {
  const length = path.findLastIndex((_, last) => uses.has(path.slice(0, last + 1).join('::'))) + 1;
  const module = path.slice(0, length);
  const isInModule = (other) => uses.has(other.slice(0, -1).join('::')) && other.length > length + 1;
  const source = uses
    .get(module.join('::'))
    .find((other) => other.at(-1) === path[length] && isInModule(other));
  return source ? definerOf(source) : module;
}
