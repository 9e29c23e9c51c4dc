//! A data file's parsed metadata, and the cache that keeps it for random access.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use lance_core::{cache::LanceCache, datatypes::Field};
use lance_file::reader::CachedFileMetadata;
use quick_cache::{Weighter, unsync::Cache};

use super::{
    StoredFile,
    checksummed::{ChecksummedFile, Footer},
    column_reader::{ColumnPages, ColumnReader, stored_bytes},
};
use crate::runtime::lock;

/// The bounds of the two caches that the process has: ours, and that of the Lance decoders.
const CACHE_BYTES: u64 = 96 << 20;
const LANCE_CACHE_BYTES: usize = 32 << 20;

/// A file keeps the chunk tables and dictionaries of all its pages only if they take less than this.
const MAX_PAGE_TABLE_BYTES: u64 = CACHE_BYTES / 4;

/// How much more memory metadata takes than its stored bytes, and what each page adds.
const EXPANSION: u64 = 5;
const PAGE_BYTES: u64 = 1 << 10;

/// A file's label and size. A data file never changes, and its name is random.
type Key = (String, u64);

static CACHE: LazyLock<Mutex<Cache<Key, Arc<FileMetadata>, ByMemory>>> =
    LazyLock::new(|| Mutex::new(Cache::with_weighter(1024, CACHE_BYTES, ByMemory)));
static LANCE_CACHE: LazyLock<LanceCache> =
    LazyLock::new(|| LanceCache::with_capacity(LANCE_CACHE_BYTES));

/// How a file is going to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// From start to end. All that is used is read and checked anew.
    Sequential,
    /// A few rows at a time, again and again. The metadata is cached.
    Random,
}

pub struct FileMetadata {
    pub footer: Footer,
    pub lance: Arc<CachedFileMetadata>,
    /// For random access: each column, once it has been opened.
    columns: Vec<OnceLock<Option<Arc<ColumnPages>>>>,
    keeps_all_pages: bool,
    memory_bytes: u64,
}

impl FileMetadata {
    pub fn cached(file: &StoredFile, access: Access) -> Option<Arc<Self>> {
        (access == Access::Random).then(|| lock(&CACHE).get(&key_of(file)).cloned())?
    }

    /// Gathers what has been read of a file, and caches it for random access.
    pub fn new(
        file: &ChecksummedFile,
        lance: Arc<CachedFileMetadata>,
        access: Access,
    ) -> Arc<Self> {
        let (footer, columns) = (file.footer.clone(), Vec::new());
        let mut this = Self { footer, lance, columns, keeps_all_pages: false, memory_bytes: 0 };
        if access == Access::Sequential {
            return Arc::new(this);
        }
        let (mut pages, mut table_bytes) = (0, 0);
        for page in this.lance.column_metadatas.iter().flat_map(|column| &column.pages) {
            // The largest buffer of a page is taken for its values, unless it has a dictionary.
            let (sizes, count) = (page.buffer_sizes.iter(), page.buffer_sizes.len());
            let values = sizes.clone().enumerate().filter(|&(at, _)| count < 3 || at == 1);
            table_bytes += sizes.sum::<u64>() - values.map(|(_, &size)| size).max().unwrap_or(0);
            pages += 1;
        }
        this.columns.resize_with(this.lance.column_infos.len(), OnceLock::new);
        this.keeps_all_pages = table_bytes * EXPANSION <= MAX_PAGE_TABLE_BYTES;
        let stored = this.lance.num_column_metadata_bytes + this.lance.num_global_buffer_bytes;
        this.memory_bytes = (table_bytes * EXPANSION).min(MAX_PAGE_TABLE_BYTES)
            + stored * EXPANSION
            + pages * PAGE_BYTES
            + this.footer.tail.len() as u64;
        let this = Arc::new(this);
        lock(&CACHE).insert(key_of(&file.file), this.clone());
        this
    }

    /// Makes our reader for a leaf in column number `column`. Returns `None` if the Lance crates
    /// should decode it: it has no checksums or an unsupported page, or is too small for requests of
    /// its own. `lists` says which of the layers around the leaf are lists, from the leaf outwards.
    pub fn reader_of(
        &self,
        file: &ChecksummedFile,
        column: usize,
        field: &Field,
        lists: &[bool],
    ) -> Option<ColumnReader> {
        let info = self.lance.column_infos.get(column)?;
        // The Lance reader coalesces small adjacent columns into one request, which ours does not.
        let is_small = file.is_remote() && stored_bytes(info) < file.file.source.coalesce_gap();
        if self.footer.page_metadata.is_none() || is_small {
            return None;
        }
        let stored = self.lance.column_metadatas.get(column)?;
        let open =
            || ColumnPages::new(field, lists, info, stored, self.keeps_all_pages).map(Arc::new);
        // A column of nulls can be given a type later, under which it is opened anew.
        let shared = self.columns.get(column).and_then(|slot| slot.get_or_init(open).clone());
        shared.filter(|pages| pages.is_of(field)).or_else(open).map(ColumnReader::new)
    }
}

/// The cache in which the Lance decoders keep a file's chunk tables and dictionaries.
pub fn lance_cache_for(file: &ChecksummedFile, access: Access) -> LanceCache {
    match access {
        Access::Random => LANCE_CACHE.with_key_prefix(&format!("{:?}", key_of(&file.file))),
        // Making a cache costs more than decoding a small file does.
        _ if file.is_in_memory() => LanceCache::no_cache(),
        _ => LanceCache::with_capacity(LANCE_CACHE_BYTES),
    }
}

fn key_of(file: &StoredFile) -> Key {
    (file.label.clone(), file.size)
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Key, Arc<FileMetadata>> for ByMemory {
    fn weight(&self, _: &Key, metadata: &Arc<FileMetadata>) -> u64 {
        metadata.memory_bytes
    }
}
