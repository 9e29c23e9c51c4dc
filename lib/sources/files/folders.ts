// Picks the data files of a folder, and recognises the folders that other tools manage.
import { LanceError, invalidArgument } from '../../errors.js';
import { parseJson } from '../../json.js';
import { isRecord } from '../../options.js';
import { type Phrase, method, phrase } from '../../wording.js';
import { type FileFormat, parseFileName } from './formats.js';
import type { ListedFile, Listing } from './listed-file.js';

const STALE_ROWS = 'whose files also hold deleted rows';

/** The files that mark a table format. Its data files also hold deleted rows, so they must not be imported as they are. */
const TABLE_FOLDERS: readonly { marker: RegExp; what: string; remedy: Phrase | string }[] = [
  { marker: /^_versions\//, what: 'a Lance dataset', remedy: phrase`pass a ${method('scan')} of it` },
  { marker: /^_delta_log\//, what: `a Delta table, ${STALE_ROWS}`, remedy: 'export it first' },
  {
    marker: /^metadata\/[^/]*\.metadata\.json$/,
    what: `an Iceberg table, ${STALE_ROWS}`,
    remedy: 'export it first',
  },
];

/** The files in which Hugging Face describes a dataset, and those in which it caches the results of `map`. */
const HUGGING_FACE_INFO = /(^|\/)dataset_infos?\.json$/;
const HUGGING_FACE_CACHE = /(^|\/)cache-[\da-f]{16}(_\d+_of_\d+)?\.arrow$/;

const MEDIA =
  /\.(avi|avif|bmp|flac|gif|heic|jpe?g|m4a|mkv|mov|mp[34]|ogg|opus|pdf|png|svg|tiff?|wav|web[mp])$/i;

/**
 * Whether a file is neither hidden, nor a job's marker or scratch file such as `_SUCCESS`, nor the lock that Excel
 * keeps beside an open workbook.
 */
export const isVisible = ({ key }: ListedFile): boolean => !/(^|\/)(\.|~\$|_(?![^/]*=.*\/))/.test(key);

/** Picks the data files among `all` the files of a folder. A note names what was skipped. */
export async function selectDataFiles(
  folder: string,
  all: readonly ListedFile[],
  format: FileFormat | undefined,
  signal: AbortSignal | undefined,
): Promise<Listing> {
  for (const { marker, what, remedy } of TABLE_FOLDERS) {
    if (all.some(({ key }) => marker.test(key)))
      throw invalidArgument(`${folder} is ${what}.`, { file: folder, remedy });
  }
  const shards = await savedShards(folder, all, signal);
  if (shards) return { files: shards, notes: [] };

  const isWanted = ({ key }: ListedFile): boolean => {
    const named = parseFileName(key).format;
    return (
      named !== undefined && (format === undefined || named.replace('nd', '') === format.replace('nd', ''))
    );
  };
  const visible = all.filter(isVisible);
  const wanted = visible.filter(isWanted);
  const data = wanted.filter(({ key }) => !HUGGING_FACE_INFO.test(key) && !HUGGING_FACE_CACHE.test(key));
  // A workbook among other data files is more often their source or their description than more of their rows.
  const files = [
    data.filter(({ key }) => parseFileName(key).format !== 'xlsx'),
    data,
    wanted,
    visible.filter(({ key }) => !parseFileName(key).format),
  ].find(({ length }) => length > 0);
  if (!files) {
    throw new LanceError('NOT_FOUND', `${folder} holds no ${format ?? 'data'} files.`, {
      file: folder,
      remedy: 'check the path',
    });
  }
  if (files.every(({ key }) => MEDIA.test(key))) {
    throw new LanceError('UNSUPPORTED', `${folder} holds media files, not tables.`, {
      file: folder,
      remedy: phrase`to store each file as a row, use ${method('from.blobs')}`,
    });
  }
  const chosen = new Set(files);
  const [other, ...more] = all.filter((file) => !chosen.has(file) && (isVisible(file) || isWanted(file)));
  const skipped = other && `${other.label}${more.length > 0 ? ` and ${more.length} more` : ''}`;
  return { files, notes: skipped ? [`Passed over for its name: ${skipped}.`] : [] };
}

/**
 * The files of a folder that Hugging Face's `save_to_disk` wrote, or `undefined` for any other folder. Only its
 * `state.json` tells them from the shards of an earlier save.
 */
async function savedShards(
  folder: string,
  all: readonly ListedFile[],
  signal: AbortSignal | undefined,
): Promise<ListedFile[] | undefined> {
  const byKey = new Map(all.map((file) => [file.key, file]));
  const suffix = 'state.json';
  const states = all.filter(
    ({ key }) =>
      key.split('/').at(-1) === suffix && byKey.has(`${key.slice(0, -suffix.length)}dataset_info.json`),
  );
  const [state] = states;
  if (!state || (state.key !== suffix && !byKey.has('dataset_dict.json'))) return undefined;
  if (states.length > 1 && !byKey.has(suffix)) {
    const splits = states.map(({ label }) => label.slice(0, -suffix.length - 1));
    throw invalidArgument(`${folder} holds ${splits.length} splits of a Hugging Face dataset.`, {
      file: folder,
      remedy: `name those to import among ${splits.join(', ')}`,
    });
  }
  const { store, key, label } = byKey.get(suffix) ?? state;
  const saved = jsonOrNothing(await store.get(key, undefined, { signal }));
  if (!isRecord(saved) || !Array.isArray(saved['_data_files'])) return undefined;
  const indices = saved['_indices_data_files'];
  if (Array.isArray(indices) && indices.length > 0)
    throw new LanceError('UNSUPPORTED', `${folder} is a selection of the rows in its files.`, {
      file: folder,
      remedy: 'save it again after flatten_indices()',
    });
  return saved['_data_files'].map((entry: unknown) => {
    const name = String(isRecord(entry) && entry.filename);
    const shard = byKey.get(key.slice(0, -suffix.length) + name);
    if (shard) return shard;
    throw new LanceError('NOT_FOUND', `${label} lists ${JSON.stringify(name)}, which is missing.`, {
      file: label,
      remedy: 'copy the whole folder',
    });
  });
}

function jsonOrNothing(bytes: Uint8Array): unknown {
  try {
    return parseJson(new TextDecoder().decode(bytes));
  } catch {
    return undefined;
  }
}
