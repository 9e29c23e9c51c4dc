import { Option } from 'commander';
import { UsageError } from '../flags.js';
import { type Condition, parseCondition } from './parse.js';

/** A flag that takes a condition in SQL's spelling, such as `--where`. */
export function conditionFlag(flag: string, help: string): Option {
  return new Option(`${flag} <condition>`, help).argParser((text, earlier: Condition | undefined) => {
    // To let the last one win, as other flags do, would match more rows than both together.
    if (earlier)
      throw new UsageError(`${flag} is given twice.`, { remedy: 'join the conditions with AND or OR' });
    return parseCondition(text, flag);
  });
}
