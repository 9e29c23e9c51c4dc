// Gets the JSON Schema document from what a caller gave, which may be a schema of a validation library.
import { invalidArgument, messageOf, show } from '../../errors.js';
import { isRecord } from '../../options.js';
import { caller, phrase } from '../../wording.js';
import type { Keywords } from './references.js';

/** The part of the Standard JSON Schema interface (standardschema.dev) that gives the schema of validated values. */
interface Standard {
  readonly vendor?: string;
  readonly jsonSchema?: { output(options: { target: string; libraryOptions: object | undefined }): Keywords };
}

/** What zod passes to `override` for each schema that it converts. */
interface ZodConversion {
  readonly zodSchema: {
    readonly _zod: { readonly def: { readonly type: string; readonly format?: string } };
  };
  readonly jsonSchema: object;
}

/** zod has no JSON Schema for a Date or a bigint, so these options make it spell them as TypeBox does. */
const ZOD_OPTIONS = {
  unrepresentable: 'any',
  override({ zodSchema, jsonSchema }: ZodConversion): void {
    const { type, format } = zodSchema['_zod'].def;
    if (type === 'date') Object.assign(jsonSchema, { type: 'Date' });
    if (type === 'bigint') Object.assign(jsonSchema, { type, format });
  },
};

const CALLER = caller('t.fromJsonSchema');

/** Gives `source` if it is a document, and otherwise asks its library for one. Throws `INVALID_ARGUMENT` if neither works. */
export function documentOf(source: unknown): Keywords {
  const standard = (Object(source) as { readonly '~standard'?: Standard })['~standard'];
  // A document that a library has made may have the interface too, but was made with options of the caller's.
  if (
    isRecord(source) &&
    (!standard || ['$schema', '$ref', 'properties'].some((key) => Object.hasOwn(source, key)))
  )
    return source;
  if (typeof standard?.jsonSchema?.output !== 'function') {
    const received = standard ? `a schema of ${standard.vendor} that cannot give one` : show(source);
    throw invalidArgument(phrase`${CALLER}expected a JSON Schema, received ${received}.`, {
      remedy: standard
        ? 'convert it with its library first'
        : typeof source === 'string'
          ? 'parse it first'
          : [],
    });
  }
  try {
    const libraryOptions = standard.vendor === 'zod' ? ZOD_OPTIONS : undefined;
    return standard.jsonSchema.output({ target: 'draft-2020-12', libraryOptions });
  } catch (cause) {
    const problem = phrase`${CALLER}${show(standard.vendor)} could not give a JSON Schema: ${messageOf(cause)}`;
    throw invalidArgument(problem, { cause });
  }
}
