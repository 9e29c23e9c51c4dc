/** Like `Promise.all`, but waits for both after a failure too, so that no work outlives its caller's clean-up. */
export async function together<First, Second>(
  first: Promise<First> | First,
  second: Promise<Second> | Second,
): Promise<[First, Second]> {
  await Promise.allSettled([first, second]);
  return [await first, await second];
}
