// Draws tables that fit a width, as a terminal counts it: most East Asian characters and emoji take two columns.
import stringWidth from 'string-width';

export interface TableLayout {
  /** The widest that a line may be. */
  readonly width: number;
  /** Cuts cells that are wider than this. Without it nothing is cut, and a long cell continues on further lines. */
  readonly maxCell?: number;
}

/** The bar and the two spaces that each column takes besides its text. One more bar ends the line. */
const PADDING = 3;
/** A column is not wrapped narrower than this to make room for others. */
const MIN_WRAPPED = 12;
/** Bounds the work for a huge value that is to be cut. Few graphemes have more UTF-16 units than this. */
const MAX_UNITS_PER_COLUMN = 16;

const ASCII = /^[ -~]*$/;
const EMOJI = /\p{Emoji_Presentation}|\p{Emoji}\ufe0f/u;
const segmenter = new Intl.Segmenter();

/**
 * The lines of a table whose first row is its head. Columns that do not fit beside each other continue in further
 * tables below. The cells must hold no control characters.
 */
export function drawTable(table: readonly (readonly string[])[], { width, maxCell }: TableLayout): string[] {
  // Two columns hold the widest character.
  const widest = Math.max(2, Math.min(maxCell ?? Infinity, width - PADDING - 1));
  const rows = maxCell === undefined ? table : table.map((row) => row.map((cell) => cut(cell, widest)));
  const natural = rows[0]!.map((_, column) =>
    rows.reduce((most, row) => Math.max(most, widthOf(row[column]!)), 1),
  );
  const widths = (maxCell === undefined ? narrowed(natural, width) : natural).map((own) =>
    Math.min(own, widest),
  );

  const parts: string[][] = [];
  for (let [start, end] = [0, 1]; start < widths.length; [start, end] = [end, end + 1]) {
    while (end < widths.length && lineWidth(widths.slice(start, end + 1)) <= width) end++;
    const cells = rows.map((row) => row.slice(start, end));
    parts.push(drawColumns(cells, widths.slice(start, end)));
  }
  return parts.flat();
}

function drawColumns([head, ...rows]: readonly (readonly string[])[], widths: readonly number[]): string[] {
  const rule = (left: string, middle: string, right: string): string =>
    left + widths.map((width) => '─'.repeat(width + 2)).join(middle) + right;
  const linesOf = (row: readonly string[]): string[] => {
    const cells = row.map((cell, column) => wrapped(cell, widths[column]!));
    return Array.from({ length: Math.max(...cells.map(({ length }) => length)) }, (_, line) => {
      const texts = cells.map((lines, column) => padded(lines[line] ?? '', widths[column]!));
      return `│ ${texts.join(' │ ')} │`;
    });
  };
  const body = rows.length > 0 ? [rule('├', '┼', '┤'), ...rows.flatMap(linesOf)] : [];
  return [rule('┌', '┬', '┐'), ...linesOf(head!), ...body, rule('└', '┴', '┘')];
}

/** Narrows the columns, the widest first, until they fit in `width` or none can give more. */
function narrowed(natural: readonly number[], width: number): number[] {
  const widths = [...natural];
  for (const column of [...widths.keys()].toSorted((a, b) => natural[b]! - natural[a]!)) {
    const spare = Math.max(0, natural[column]! - MIN_WRAPPED);
    widths[column]! -= Math.min(spare, Math.max(0, lineWidth(widths) - width));
  }
  return widths;
}

function lineWidth(widths: readonly number[]): number {
  return widths.reduce((total, width) => total + width + PADDING, 1);
}

function cut(text: string, width: number): string {
  const start = text.slice(0, width * MAX_UNITS_PER_COLUMN).toWellFormed();
  if (start.length === text.length && widthOf(start) <= width) return start;
  let [kept, room] = ['', width - 1];
  for (const { segment } of segmenter.segment(start)) {
    if ((room -= widthOf(segment)) < 0) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Breaks `text` into lines of up to `width`, after a space where there is one. */
function wrapped(text: string, width: number): string[] {
  if (widthOf(text) <= width) return [text];
  const lines = [''];
  let room = width;
  for (const word of text.split(/(?<= )/)) {
    for (const piece of widthOf(word) <= width ? [word] : graphemesOf(word)) {
      const needed = widthOf(piece);
      if (needed > room) {
        lines.push('');
        room = width;
      }
      lines[lines.length - 1] += piece;
      room -= needed;
    }
  }
  return lines;
}

function padded(text: string, width: number): string {
  return text + ' '.repeat(Math.max(0, width - widthOf(text)));
}

function widthOf(text: string): number {
  if (ASCII.test(text)) return text.length;
  // The library knows only the older emoji, and gives most combining marks a column.
  const ofGrapheme = (grapheme: string): number =>
    EMOJI.test(grapheme) ? 2 : stringWidth(grapheme.replaceAll(/[\p{Mn}\p{Me}\p{Cf}]/gu, ''));
  return graphemesOf(text).reduce((total, grapheme) => total + ofGrapheme(grapheme), 0);
}

function graphemesOf(text: string): string[] {
  return ASCII.test(text) ? text.split('') : Array.from(segmenter.segment(text), ({ segment }) => segment);
}
