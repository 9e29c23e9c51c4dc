//! Detects a file's character encoding, and converts its text to UTF-8.

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use lancewright_file::{Code, Error, Result, Term, phrase};

use crate::errors::{excerpt, invalid, unsupported};

pub struct Transcoder {
    /// The character encoding. While detecting, it is `None` for as long as the text is ASCII.
    encoding: Option<&'static Encoding>,
    is_guessed: bool,
    decoder: Option<Decoder>,
}

impl Transcoder {
    /// Chooses the encoding, and removes a byte-order mark from `head`. The mark outranks the
    /// encoding that `label` names, as it does on the web.
    pub fn new(head: &mut Vec<u8>, label: Option<&str>) -> Result<Self> {
        if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
            return Err(unsupported("the text is UTF-32. Save it as UTF-8."));
        }
        let given = label.map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                let hint = "Use a name such as 'utf-8', 'utf-16le', 'windows-1251' or 'shift_jis'.";
                Error::new(
                    Code::InvalidArgument,
                    format!("the encoding {} is unknown. {hint}", excerpt(label)),
                )
            })
        });
        let given = given.transpose()?;
        let marked =
            Encoding::for_bom(head).map(|(encoding, length)| (head.drain(..length), encoding).1);
        let encoding = marked.or(given).or_else(|| unmarked_utf16(head));
        Ok(Self { encoding, is_guessed: encoding.is_none(), decoder: None })
    }

    pub fn name(&self) -> String {
        self.encoding.unwrap_or(UTF_8).name().to_lowercase()
    }

    /// Converts text from `input`, and appends it to `out`. Invalid UTF-8 is passed through, so
    /// that only its own record is refused. After an error, `out` ends at the invalid bytes.
    pub fn transcode(
        &mut self,
        input: &mut Vec<u8>,
        is_last: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        // The input may end in the middle of a character, which would look like invalid UTF-8.
        // Those bytes wait for the next call.
        let mut end = input.iter().rev().take(4).take_while(|byte| !byte.is_ascii());
        let unsure = end.position(|&byte| byte >= 0xc0).filter(|_| !is_last);
        let held_back =
            input.split_off(input.len() - unsure.map_or(0, |before_end| before_end + 1));
        let piece = std::mem::replace(input, held_back);
        if self.is_guessed && self.encoding != Some(UTF_8) && !piece.is_ascii() {
            let guess =
                guess(&piece).filter(|&guess| self.encoding.is_none_or(|known| known == guess));
            if guess.is_none() {
                out.extend(piece.iter().take_while(|byte| byte.is_ascii()));
                return Err(invalid("the text is neither UTF-8 nor Windows-1252.")
                    .with_remedy(phrase!["name its encoding in ", Term::option("encoding")]));
            }
            self.encoding = guess;
        }

        let Some(encoding) = self.encoding.filter(|&encoding| encoding != UTF_8) else {
            if out.is_empty() {
                *out = piece;
            } else {
                out.extend_from_slice(&piece);
            }
            return Ok(());
        };
        let decoder =
            self.decoder.get_or_insert_with(|| encoding.new_decoder_without_bom_handling());
        let start = out.len();
        out.resize(
            start + decoder.max_utf8_buffer_length_without_replacement(piece.len()).unwrap_or(0),
            0,
        );
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(&piece, &mut out[start..], is_last);
        out.truncate(start + written);
        match result {
            DecoderResult::InputEmpty => Ok(()),
            _ => {
                Err(invalid(format!("the text is not valid {}, or is cut short.", encoding.name()))
                    .with_remedy(phrase![
                        "if it has another encoding, name that in ",
                        Term::option("encoding")
                    ]))
            }
        }
    }
}

/// Detects UTF-16 without a byte-order mark, in which every other byte of ASCII text is zero.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let (pairs, _) = head[..head.len().min(512)].as_chunks::<2>();
    let zeros =
        |side: usize| pairs.iter().filter(|pair| pair[side] == 0 && pair[1 - side] != 0).count();
    let is_high = |side: usize| zeros(side) * 5 > pairs.len() && zeros(1 - side) * 8 < zeros(side);
    [UTF_16BE, UTF_16LE]
        .into_iter()
        .enumerate()
        .find(|&(side, _)| is_high(side))
        .map(|(_, encoding)| encoding)
}

/// Guesses UTF-8 or Windows-1252, or returns `None` if the text is neither.
///
/// Western languages have one or two non-ASCII letters at a time within ASCII words. Other scripts,
/// read as Windows-1252, give long runs and whole words of non-ASCII bytes.
fn guess(text: &[u8]) -> Option<&'static Encoding> {
    if simdutf8::basic::from_utf8(text).is_ok() {
        return Some(UTF_8);
    }
    let (mut whole, mut broken) = (0, 0);
    for part in text.utf8_chunks() {
        whole += part.valid().bytes().filter(|&byte| byte >= 0xc0).count();
        broken += usize::from(!part.invalid().is_empty());
    }
    let (mut at, mut high, mut foreign) = (0usize, 0, 0);
    for run in text.split(u8::is_ascii).map(<[u8]>::len) {
        let is_letter = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphabetic);
        let is_in_word = is_letter(at.wrapping_sub(1)) || is_letter(at + run);
        foreign += if run > 3 || (run > 1 && !is_in_word) { run } else { 0 };
        (at, high) = (at + run + 1, high + run);
    }
    let is_unassigned = |byte: &u8| [0x81, 0x8d, 0x8f, 0x90, 0x9d].contains(byte);
    match whole >= broken {
        true => Some(UTF_8),
        false => (foreign * 3 < high && !text.iter().any(is_unassigned)).then_some(WINDOWS_1252),
    }
}
