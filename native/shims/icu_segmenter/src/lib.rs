//! Takes the place of `icu_segmenter`, with its dictionaries and a dozen further crates.
//!
//! `lance-tokenizer` needs it for its `icu` tokenizer. We neither build nor maintain an index that has
//! that tokenizer, so nothing makes a segmenter.

use std::{iter::Empty, marker::PhantomData};

pub mod options {
    #[derive(Default)]
    pub struct WordBreakInvariantOptions {}
}

pub struct WordSegmenter;

impl WordSegmenter {
    pub fn new_dictionary(_: options::WordBreakInvariantOptions) -> WordSegmenterBorrowed<'static> {
        unreachable!("the icu tokenizer is refused before it is made")
    }
}

#[derive(Clone)]
pub struct WordSegmenterBorrowed<'data>(PhantomData<&'data ()>);

impl WordSegmenterBorrowed<'_> {
    pub fn segment_str(&self, _text: &str) -> Empty<usize> {
        std::iter::empty()
    }
}
