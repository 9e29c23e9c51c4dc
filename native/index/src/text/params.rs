//! The parameters of a full-text index, and the tokenizer that they describe.

use lance_tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, NgramTokenizer, RawTokenizer, RemoveLongFilter,
    SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer, WhitespaceTokenizer,
};
use serde::Deserialize;

use super::postings::BLOCK;

/// Parameters that this crate can follow exactly.
#[derive(Clone)]
pub struct Params {
    /// The JSON as it was given, which each segment stores again.
    pub(super) json: String,
    pub(super) with_position: bool,
    /// Cuts a text into words.
    pub(super) splitter: TextAnalyzer,
    /// Takes one word, and gives its token or none.
    pub(super) filters: TextAnalyzer,
}

/// A parameter that is not listed here could change the tokens, so it makes the parsing fail.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    lance_tokenizer: Option<String>,
    base_tokenizer: String,
    language: Language,
    with_position: bool,
    max_token_length: Option<usize>,
    lower_case: bool,
    stem: bool,
    remove_stop_words: bool,
    custom_stop_words: Option<Vec<String>>,
    ascii_folding: bool,
    min_ngram_length: usize,
    max_ngram_length: usize,
    prefix_only: bool,
    block_size: Option<usize>,
    #[serde(default)]
    split_identifiers: bool,
    #[serde(default)]
    split_on_numerics: bool,
    #[serde(default)]
    preserve_original: bool,
    #[serde(default)]
    index_operators: bool,
}

impl Params {
    /// Parses the `params` of a segment's `metadata.lance`. Returns `None` if they ask for anything
    /// that this crate cannot do exactly as Lance does.
    pub fn parse(json: &str) -> Option<Self> {
        let it: Stored = serde_json::from_str(json).ok()?;
        let is_for_code = it.split_identifiers
            || it.split_on_numerics
            || it.preserve_original
            || it.index_operators;
        let is_text = it.lance_tokenizer.as_deref().is_none_or(|name| name == "text");
        if is_for_code || !is_text || it.block_size.is_some_and(|size| size != BLOCK) {
            return None;
        }
        let splitter = match it.base_tokenizer.as_str() {
            "simple" => SimpleTokenizer::default().into(),
            "whitespace" => WhitespaceTokenizer::default().into(),
            "raw" => RawTokenizer::default().into(),
            "ngram" => {
                let (min, max) = (it.min_ngram_length, it.max_ngram_length);
                NgramTokenizer::new(min, max, it.prefix_only).ok()?.into()
            }
            _ => return None,
        };

        let mut filters = TextAnalyzer::builder(RawTokenizer::default()).dynamic();
        if let Some(bytes) = it.max_token_length {
            filters = filters.filter_dynamic(RemoveLongFilter::limit(bytes));
        }
        if it.lower_case {
            filters = filters.filter_dynamic(LowerCaser);
        }
        if it.stem {
            filters = filters.filter_dynamic(Stemmer::new(it.language));
        }
        if it.remove_stop_words {
            let custom = it.custom_stop_words.map(StopWordFilter::remove);
            filters = filters.filter_dynamic(custom.or_else(|| StopWordFilter::new(it.language))?);
        }
        if it.ascii_folding {
            filters = filters.filter_dynamic(AsciiFoldingFilter);
        }
        let (json, with_position) = (json.to_owned(), it.with_position);
        Some(Self { json, with_position, splitter, filters: filters.build() })
    }
}
