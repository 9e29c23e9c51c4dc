declare const opaque: unique symbol;

/** A batch that one addon has exported by Arrow's C data interface. The other can import it once. */
export type FfiBatch = { readonly [opaque]: 'FfiBatch' };
