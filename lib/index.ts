export type { Tensor } from './columns/tensors.js';
export { type ErrorCode, type ErrorDetails, LanceError, type Path } from './errors.js';
export type { Executor, Job, JobContext } from './parts/executor.js';
export { type MapPartsOptions, mapParts } from './parts/map-parts.js';
export type { Shard } from './parts/shard.js';
export type { ShardOptions } from './parts/sharding.js';
export { type ThreadExecutorOptions, threadExecutor } from './parts/thread-executor.js';
export { type CloneOptions, type Dataset, type OpenOptions, openDataset } from './reader/dataset.js';
export type { ExportFormat, ExportOptions } from './export/options.js';
export type { ScanOptions, TakeOptions } from './operations/scan/plan.js';
export { type ScanPartOptions, scanPart } from './reader/scan-part.js';
export type { Scan } from './reader/scan.js';
export type { ExportResult } from './export/to-file.js';
export type { Verification } from './operations/verify.js';
export type { BlobHandle } from './schema/blob-handle.js';
export type { ColumnOf } from './schema/column-names.js';
export type { ArrowSchema } from './schema/from-arrow.js';
export {
  type ColumnPath,
  type Literal,
  type Predicate,
  type PredicateOn,
  type Where,
  and,
  eq,
  gt,
  gte,
  inList,
  isNull,
  lt,
  lte,
  ne,
  not,
  or,
} from './schema/predicate.js';
export type { InputOf, Json, RowOf, TypedArray, TypedSchema } from './schema/row-types.js';
export { type JsonSchemaOptions, t } from './schema/t.js';
export type { DataType, Field, Schema, TimeUnit } from './schema/types.js';
export { from } from './sources/from.js';
export type { BlobFile } from './sources/files/blobs.js';
export type { FileFormat } from './sources/files/formats.js';
export type { FileInput } from './sources/files/inputs.js';
export type {
  AnyFileOptions,
  CsvOptions,
  DetectedFile,
  Detection,
  FileOptions,
  JsonOptions,
  TextOptions,
  WorkbookOptions,
} from './sources/files/options.js';
export type { FileSource } from './sources/files/source.js';
export type { Split } from './sources/files/split.js';
export type { Progress, Source } from './sources/source.js';
export { type LocalStoreOptions, localStore } from './storage/local/store.js';
export type {
  LocalFiles,
  StoreCallOptions,
  StoreCapabilities,
  UnfinishedUpload,
} from './storage/capabilities.js';
export type { Location } from './storage/location.js';
export type { StorageOptions } from './storage/options.js';
export { memoryStore } from './storage/memory.js';
export type { ByteRange, ListedObject, ObjectInfo, ObjectStore } from './storage/object-store.js';
export type { AzureAccess, AzureClient, AzureConfig } from './storage/azure/access.js';
export { azureStore } from './storage/azure/store.js';
export type { GcsAccess, GcsClient, GcsConfig } from './storage/gcs/access.js';
export { gcsStore } from './storage/gcs/store.js';
export type { S3Access } from './storage/s3/client.js';
export { s3Store } from './storage/s3/store.js';
export type { Base, BaseStats } from './table/bases.js';
export type { VersionInfo } from './table/history.js';
export type { DatasetStats } from './table/snapshot.js';
export type { Appender, AppenderStats } from './appender/appender.js';
export type { AppendOptions, AppenderOptions } from './appender/options.js';
export { type DatasetWriter, openWriter, write } from './writer/dataset-writer.js';
export type { IncrementalWriter } from './writer/incremental-writer.js';
export type { CleanupOptions, CleanupReport } from './operations/cleanup/cleanup.js';
export type { KeptVersion } from './operations/cleanup/sweep.js';
export type { CompactOptions, CompactResult } from './operations/compact/compact.js';
export type { CommitEvent, CommitOperation } from './transaction/commit-events.js';
export type { ChangeOptions, Checkpoint, CommitOptions } from './transaction/options.js';
export type { IngestOptions, WriterOptions } from './ingest/options.js';
export type { IndexInfo } from './indices/info.js';
export type {
  FullTextIndexOptions,
  IndexOptions,
  Language,
  ScalarIndexOptions,
  VectorIndexOptions,
} from './indices/options.js';
export type {
  CreateIndexOptions,
  DropIndexOptions,
  NewIndexOptions,
  UpdateIndicesOptions,
} from './operations/indices/options.js';
export type { WriteOptions } from './operations/write/options.js';
export type { WriteResult } from './operations/result.js';
export type { StageWriteOptions } from './operations/staging/stage.js';
export type { Staged } from './transaction/staged.js';
export type { WritePartsOptions } from './operations/staging/write-parts.js';
export type { FillFunction, FillOptions, FillResult } from './operations/fill/options.js';
export type { MergeOptions } from './ingest/merge-options.js';
export type { ColumnChange, FieldPath } from './transaction/operation.js';
