// Makes the Python environments of the tests and the benchmarks, once for each list of packages.
import { join } from 'node:path';
import { cache, canRun, digestOf, installOnce, root, run } from './run.mjs';

/** The interpreter of an environment with the packages that the file `requirements` lists. */
export async function pythonWith(requirements) {
  const list = join(root, requirements);
  const folder = join(cache, `python-${digestOf(list)}`);
  const python = join(folder, process.platform === 'win32' ? 'Scripts/python.exe' : 'bin/python');
  await installOnce(list, join(folder, '.installed'), () => {
    console.error(`Installing ${requirements} into ${folder}`);
    const remedy = 'The tests and benchmarks need Python 3.11 or later.';
    run(canRun('python3') ? 'python3' : 'python', ['-m', 'venv', folder], { remedy });
    run(python, ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '-r', list]);
  });
  return python;
}
