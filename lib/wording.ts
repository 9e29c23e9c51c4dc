// The text of an error, with the names of the API marked as terms. The command and SQL have other names for
// the same things, or none, and spell each term in their own way. No code needs to read the English between them.

/** A name of the API within a message. */
export interface Term {
  /** The name as the JavaScript API spells it in the message. */
  readonly text: string;
  /** The name of the option, if the term is one. */
  readonly option?: string;
  /** The value that the message proposes for the option, if any. */
  readonly value?: unknown;
  /** The name of the function or method, if the term is one. */
  readonly method?: string;
  /** Whether the term is a prefix such as `toFile: `, which says whose argument was wrong. */
  readonly isCaller?: boolean;
}

/** Text with terms in it. It is plain data, so it can cross to a worker and come from the addons. */
export type Phrase = string | { readonly parts: readonly (string | Term)[] };

/** How a front end spells a term: as text, as a term for a further front end, or `undefined` if it lacks the term. */
export type Vocabulary = (term: Term) => string | Term | undefined;

/**
 * Tags a template that has terms or other phrases in it.
 *
 * @example
 * phrase`skip such rows with ${option('onBadRow')}`
 */
export function phrase(texts: TemplateStringsArray, ...values: readonly (Phrase | Term | number)[]): Phrase {
  const parts = texts.flatMap((text, index) => [text, ...partsOf(values[index] ?? '')]);
  return { parts: parts.filter((part) => part !== '') };
}

/** The term for an option. It is spelt as `text`, or by default as `name` or `name: value`. */
export function option(name: string, { value, text }: { value?: unknown; text?: string } = {}): Term {
  const shown = typeof value === 'string' ? `'${value}'` : String(value);
  return { option: name, value, text: text ?? (value === undefined ? name : `${name}: ${shown}`) };
}

/** The term for a function or a method. It is spelt as `text`, or by default as its name. */
export function method(name: string, text = name): Term {
  return { method: name, text };
}

/** The term for the prefix `name: `, which starts a message about a wrong argument. Front ends leave it out. */
export function caller(name: string): Term {
  return { method: name, text: `${name}: `, isCaller: true };
}

export function termsOf(text: Phrase): Term[] {
  return partsOf(text).filter((part) => typeof part !== 'string');
}

/** The text of a phrase, with its terms as the JavaScript API spells them. */
export function textOf(text: Phrase): string {
  return partsOf(text)
    .map((part) => (typeof part === 'string' ? part : part.text))
    .join('');
}

/** Respells the terms of a phrase. A term that `vocabulary` lacks stays as it is, and makes `isWhole` false. */
export function translate(text: Phrase, vocabulary: Vocabulary): { translated: Phrase; isWhole: boolean } {
  const given = partsOf(text);
  const spelt = given.map((part) =>
    typeof part === 'string' ? part : part.isCaller ? '' : vocabulary(part),
  );
  return {
    translated: { parts: spelt.map((part, index) => part ?? given[index]!) },
    isWhole: !spelt.includes(undefined),
  };
}

function partsOf(value: Phrase | Term | number): readonly (string | Term)[] {
  if (typeof value !== 'object') return [String(value)];
  return 'parts' in value ? value.parts : [value];
}
