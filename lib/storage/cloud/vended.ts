// Reads the settings that a catalog hands out with a table.
import type { VendedSettings } from '../backend.js';

/** Credentials are renewed this long before they expire, so that a request does not outlast them. */
const RENEWAL_MARGIN_MS = 60_000;

/** The first of the settings `names` that is text, and not empty. */
export function settingOf(settings: VendedSettings, ...names: string[]): string | undefined {
  return names
    .map((name) => settings[name])
    .find((value): value is string => typeof value === 'string' && value !== '');
}

/** When the credentials in `settings` expire, in milliseconds since 1970; `undefined` if they do not say. */
export function expiryOf(settings: VendedSettings): number | undefined {
  return Number(settings.expires_at_millis) || undefined;
}

/** Gives `first` until that is about to expire, and then renewed settings. Callers share one renewal. */
export function renewing(
  first: VendedSettings,
  renew: () => Promise<VendedSettings>,
): () => Promise<VendedSettings> {
  let current = first;
  let renewal: Promise<VendedSettings> | undefined;
  return async () => {
    if ((expiryOf(current) ?? Infinity) - Date.now() > RENEWAL_MARGIN_MS) return current;
    renewal ??= renew().finally(() => (renewal = undefined));
    return (current = await renewal);
  };
}
