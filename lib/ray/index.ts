export { type RayOptions, rayExecutor } from './ray-executor.js';
