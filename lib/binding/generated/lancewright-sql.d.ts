// Generated from native/sql by @napi-rs/cli. Change the Rust, and build.
import type { FfiBatch } from '../ffi-batch.js'

/**
 * Answers one request from the addon. JavaScript calls `resolve` or `reject` exactly once, and
 * keeps the cause of a rejection itself.
 */
export declare class Reply {
  /** Answers with JSON, with a batch, or with neither. */
  resolve(json?: string | undefined | null, rows?: FfiBatch | undefined | null): void
  reject(): void
}

/** One SQL statement. Call `parse`, then `plan`, then `next` until the rows end. */
export declare class Statement {
  /**
   * Creates a statement. `job` is JSON with its text, parameters, functions and limits. `values`
   * is one row, with a column for each parameter that is neither text nor an identifier.
   */
  constructor(job: string, values: FfiBatch, host: (arg0: Reply, arg1: string, arg2?: FfiBatch | undefined | null) => void)
  /**
   * Parses the statement. Resolves to JSON with its first word and what it may change, or with a
   * `failure`.
   */
  parse(): Promise<string>
  /**
   * Plans the parsed statement. Resolves to JSON with its command and the fields of its rows, or
   * with a `failure`.
   */
  plan(): Promise<string>
  /** Resolves to the next batch of rows, or to null at the end. */
  next(): Promise<FfiBatch | undefined | null>
  close(): void
}

/** Sets the size of the SQL engine's thread pool. Only the first call has an effect. */
export declare function configure(threads: number): void

/** Whether the engine has a function of this name. */
export declare function isBuiltIn(name: string): boolean

/**
 * Splits a script at its semicolons. Returns JSON with the complete statements and the remaining
 * text.
 */
export declare function splitScript(text: string): string

/** The version of lancewright that this addon was built from. */
export declare function version(): string
