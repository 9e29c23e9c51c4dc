// The text of an error, with the names of the API marked as terms. The command and SQL have other names for
// the same things, or none, and spell each term in their own way. No code needs to read the English between them.

/** A name of the API within a message. */
export interface Term {
  /** As the API spells it. */
  readonly text: string;
  /** The option that it names, and the value that it proposes for that, if any. */
  readonly option?: string;
  readonly value?: unknown;
  /** The function or method that it names. */
  readonly method?: string;
  /** It is the `toFile: ` with which a message says whose argument was wrong. */
  readonly isCaller?: boolean;
}

/** Text with terms in it. It is plain data, so it can cross to a worker and come from the addons. */
export type Phrase = string | { readonly parts: readonly (string | Term)[] };

/** How a front end spells a term: as text, as a term again for the next front end, or not at all. */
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

/** An option, by default spelt as its name or as `name: value`. `text` spells it otherwise. */
export function option(name: string, { value, text }: { value?: unknown; text?: string } = {}): Term {
  const shown = typeof value === 'string' ? `'${value}'` : String(value);
  return { option: name, value, text: text ?? (value === undefined ? name : `${name}: ${shown}`) };
}

/** A function or a method. `text` spells it otherwise than by its name. */
export function method(name: string, text = name): Term {
  return { method: name, text };
}

/** The start of a message about a wrong argument of this function. Front ends leave it out. */
export function caller(name: string): Term {
  return { method: name, text: `${name}: `, isCaller: true };
}

export function termsOf(text: Phrase): Term[] {
  return partsOf(text).filter((part) => typeof part !== 'string');
}

/** The phrase as the API spells it. */
export function textOf(text: Phrase): string {
  return partsOf(text)
    .map((part) => (typeof part === 'string' ? part : part.text))
    .join('');
}

/** The phrase in a front end's vocabulary. Terms that it lacks stay as they are, and make `isWhole` false. */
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
