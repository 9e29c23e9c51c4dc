import * as lancewright from 'lancewright';
import job from './job.cjs';

console.log(await job(lancewright));
