//! Numbers the tokens of texts. Stemming is slow and words repeat, so each distinct word goes through
//! the filters once.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use lance_tokenizer::Token;

use super::Params;

/// Stands for the token of a word that the filters drop.
const DROPPED: u32 = u32::MAX;

/// About what the tables take for each string, besides its bytes.
const ENTRY_BYTES: usize = 32;

/// A word of up to 15 bytes, with its length in the last. As a key it needs no second look-up in memory.
type ShortWord = [u8; 16];

pub struct Vocabulary {
    params: Params,
    /// The token of each word that has been seen.
    short_words: HashMap<ShortWord, u32, RandomState>,
    long_words: HashMap<String, u32, RandomState>,
    long_word_bytes: usize,
    tokens: Interner,
}

impl Vocabulary {
    pub fn new(params: Params) -> Self {
        let (short_words, long_words, long_word_bytes, tokens) = Default::default();
        Self { params, short_words, long_words, long_word_bytes, tokens }
    }

    /// Calls `found` with the number and the position of each token of `text`.
    pub fn tokenize(&mut self, text: &str, mut found: impl FnMut(u32, u32)) {
        let Params { splitter, filters, .. } = &mut self.params;
        let mut filter = |word: &str| match filters.token_stream(word).next() {
            Some(token) => self.tokens.number_of(token.text.as_bytes()),
            None => DROPPED,
        };
        let mut words = splitter.token_stream(text);
        while words.advance() {
            let Token { text: word, position, .. } = words.token();
            let token = match short_word(word) {
                Some(key) => *self.short_words.entry(key).or_insert_with(|| filter(word)),
                None => *self.long_words.entry_ref(word).or_insert_with(|| {
                    self.long_word_bytes += word.len();
                    filter(word)
                }),
            };
            if token != DROPPED {
                found(token, *position as u32);
            }
        }
    }

    pub fn token_count(&self) -> usize {
        self.tokens.entries.len()
    }

    pub fn token(&self, number: u32) -> &[u8] {
        self.tokens.get(self.tokens.entries[number as usize])
    }

    pub fn memory_size(&self) -> usize {
        let entries = self.short_words.len() + self.long_words.len() + self.token_count();
        entries * ENTRY_BYTES + self.long_word_bytes + self.tokens.bytes.len()
    }
}

fn short_word(word: &str) -> Option<ShortWord> {
    let mut key = [0; _];
    let (length, bytes) = key.split_last_mut()?;
    bytes.get_mut(..word.len())?.copy_from_slice(word.as_bytes());
    *length = word.len() as u8;
    Some(key)
}

/// Numbers distinct strings from 0.
#[derive(Default)]
struct Interner {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    table: HashTable<Entry>,
    hasher: RandomState,
}

/// A string's place in the interner's bytes, and its number.
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    number: u32,
}

impl Interner {
    fn get(&self, Entry { start, end, .. }: Entry) -> &[u8] {
        &self.bytes[start as usize..end as usize]
    }

    fn number_of(&mut self, string: &[u8]) -> u32 {
        let hash = self.hasher.hash_one(string);
        if let Some(entry) = self.table.find(hash, |&entry| self.get(entry) == string) {
            return entry.number;
        }
        let (start, number) = (self.bytes.len() as u32, self.entries.len() as u32);
        self.bytes.extend_from_slice(string);
        let entry = Entry { start, end: self.bytes.len() as u32, number };
        self.entries.push(entry);
        let bytes_of = |it: &Entry| &self.bytes[it.start as usize..it.end as usize];
        self.table.insert_unique(hash, entry, |it| self.hasher.hash_one(bytes_of(it)));
        number
    }
}
