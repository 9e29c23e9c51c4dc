import { LanceError, hasCode } from '../../errors.js';

/**
 * Loads an optional peer dependency. Throws `UNSUPPORTED` if it is not installed. `need` completes "… needs the
 * package", and `otherWays` are remedies besides installing it.
 */
export function requirePeer<Module>(name: string, need: string, otherWays: readonly string[] = []): Module {
  try {
    require.resolve(name);
  } catch (cause) {
    if (!hasCode(cause, 'MODULE_NOT_FOUND')) throw cause;
    throw new LanceError('UNSUPPORTED', `${need} needs the package ${name}, which is not installed.`, {
      remedy: [`run npm install ${name}`, ...otherWays],
    });
  }
  return require(name) as Module;
}
