/** The value below which this share of `values` lies. */
export function quantile(values, share) {
  const sorted = Float64Array.from(values).toSorted();
  const at = (sorted.length - 1) * share;
  return sorted[Math.floor(at)] + (sorted[Math.ceil(at)] - sorted[Math.floor(at)]) * (at % 1);
}
