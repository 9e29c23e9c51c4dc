// The handles for reading. The command, SQL, Ray and workers import this layer only through this file.
export { Scan } from './scan.js';
