export { type RayExecutorOptions, rayExecutor } from './ray-executor.js';
