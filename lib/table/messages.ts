// Conventions for the generated protobuf code.
import { Reader, type Writer } from 'protobufjs/minimal';

/** A 64-bit number as protobufjs gives it. */
export type Long = number | { toString(): string };

/** Decodes a message and keeps the fields that we do not know, so that a commit carries them on. */
export function decode<Message>(type: { decode(reader: Reader): Message }, bytes: Uint8Array): Message {
  const reader = Reader.create(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength));
  reader.discardUnknown = false;
  return type.decode(reader);
}

export function encode<Message>(type: { encode(message: Message): Writer }, message: Message): Uint8Array {
  return type.encode(message).finish();
}

/** A copy of `message` with `changes`. A spread alone would lose the unknown fields. */
export function amend<Message extends { $unknowns?: Uint8Array[] }>(
  message: Message,
  changes: Partial<Message>,
): Message {
  return { ...message, $unknowns: message.$unknowns, ...changes };
}

export function toNumber(value: Long | null | undefined): number {
  return typeof value === 'number' ? value : Number(value?.toString() ?? 0);
}

export function textMap(
  map: Readonly<Record<string, Uint8Array>> | null | undefined,
): Record<string, string> {
  return Object.fromEntries(
    Object.entries(map ?? {}).map(([key, bytes]) => [key, Buffer.from(bytes).toString()]),
  );
}

export function bytesMap(map: Readonly<Record<string, string>> | undefined): Record<string, Uint8Array> {
  return Object.fromEntries(Object.entries(map ?? {}).map(([key, text]) => [key, Buffer.from(text)]));
}
